// Merge sort of random keys, whose comparisons cannot be predicted.
#include <stdio.h>
#include <string.h>

#include "random.h"

enum { KEYS = 80000 };
static uint32_t data[KEYS], spare[KEYS];

void sort(uint32_t *keys, uint32_t *merged, int count) {
  if (count < 2) return;
  const int half = count / 2;
  sort(keys, merged, half);
  sort(keys + half, merged, count - half);
  int left = 0, right = half, done = 0;
  while (left < half && right < count) merged[done++] = keys[right] < keys[left] ? keys[right++] : keys[left++];
  while (left < half) merged[done++] = keys[left++];
  memcpy(keys, merged, done * sizeof *keys);
}

int main(void) {
  for (int i = 0; i < KEYS; i++) data[i] = next_random();
  sort(data, spare, KEYS);
  uint32_t hash = 0;
  for (int i = 0; i < KEYS; i++) hash = hash * 31 + data[i];
  printf("%u\n", hash);
}
