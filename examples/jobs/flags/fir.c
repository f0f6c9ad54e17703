// A fixed-point filter over 16-bit audio.
#include <stdio.h>

#include "random.h"

enum { SAMPLES = 8192, TAPS = 64, PASSES = 120 };
static int16_t input[SAMPLES + TAPS], output[SAMPLES], weights[TAPS];

void filter(int16_t *restrict out, const int16_t *in, const int16_t *taps, int samples, int length) {
  for (int i = 0; i < samples; i++) {
    int32_t sum = 0;
    for (int tap = 0; tap < length; tap++) sum += in[i + tap] * taps[tap];
    out[i] = (int16_t)(sum >> 14);
  }
}

int main(void) {
  for (int i = 0; i < SAMPLES + TAPS; i++) input[i] = (int16_t)(next_random() % 8192);
  uint32_t sum = 0;
  for (int pass = 0; pass < PASSES; pass++) {
    for (int tap = 0; tap < TAPS; tap++) weights[tap] = (int16_t)(next_random() % 512);
    filter(output, input, weights, SAMPLES, TAPS);
    for (int i = 0; i < SAMPLES; i++) sum += (uint32_t)output[i];
  }
  printf("%u\n", sum);
}
