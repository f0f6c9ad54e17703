// The ChaCha20 block function: additions, rotations and exclusive ors.
#include <stdio.h>

#include "random.h"

enum { BLOCKS = 60000 };

static uint32_t rotate(uint32_t word, int bits) { return word << bits | word >> (32 - bits); }

static void quarter(uint32_t *x, int a, int b, int c, int d) {
  x[a] += x[b], x[d] = rotate(x[d] ^ x[a], 16);
  x[c] += x[d], x[b] = rotate(x[b] ^ x[c], 12);
  x[a] += x[b], x[d] = rotate(x[d] ^ x[a], 8);
  x[c] += x[d], x[b] = rotate(x[b] ^ x[c], 7);
}

void mix(uint32_t *restrict block, const uint32_t *state) {
  for (int i = 0; i < 16; i++) block[i] = state[i];
  for (int round = 0; round < 10; round++) {
    for (int i = 0; i < 4; i++) quarter(block, i, 4 + i, 8 + i, 12 + i);
    for (int i = 0; i < 4; i++) quarter(block, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
  }
  for (int i = 0; i < 16; i++) block[i] += state[i];
}

int main(void) {
  uint32_t state[16], block[16], sum = 0;
  for (int i = 0; i < 16; i++) state[i] = next_random();
  for (state[12] = 0; state[12] < BLOCKS; state[12]++) {
    mix(block, state);
    for (int i = 0; i < 16; i++) sum ^= block[i];
  }
  printf("%08x\n", sum);
}
