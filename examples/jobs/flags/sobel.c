// Edge detection in an 8-bit image.
#include <stdio.h>
#include <stdlib.h>

#include "random.h"

enum { SIDE = 256, FRAMES = 150 };
static uint8_t frame[SIDE * SIDE], strength[SIDE * SIDE];

void edges(uint8_t *restrict out, const uint8_t *in, int side) {
  for (int y = 1; y < side - 1; y++)
    for (int x = 1; x < side - 1; x++) {
      const uint8_t *above = &in[(y - 1) * side + x], *here = above + side, *below = here + side;
      const int across = above[1] + 2 * here[1] + below[1] - above[-1] - 2 * here[-1] - below[-1];
      const int down = below[-1] + 2 * below[0] + below[1] - above[-1] - 2 * above[0] - above[1];
      const int sum = abs(across) + abs(down);
      out[y * side + x] = (uint8_t)(sum > 255 ? 255 : sum);
    }
}

int main(void) {
  for (int i = 0; i < SIDE * SIDE; i++) frame[i] = next_random() % 64;
  uint32_t sum = 0;
  for (int count = 0; count < FRAMES; count++) {
    frame[next_random() % (SIDE * SIDE)] ^= 128;
    edges(strength, frame, SIDE);
    for (int i = 0; i < SIDE * SIDE; i++) sum += strength[i];
  }
  printf("%u\n", sum);
}
