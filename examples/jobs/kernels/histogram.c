#include <stdint.h>

// Adds each byte to `counts`. A run of equal bytes waits on one counter, unless TABLES copies of it take turns.
void histogram(uint32_t *counts, const uint8_t *bytes, int64_t length) {
  uint32_t tables[TABLES][256] = {{0}};
  int64_t done = 0;
  for (; done + UNROLL <= length; done += UNROLL) {
    for (int step = 0; step < UNROLL; step++) tables[step % TABLES][bytes[done + step]]++;
  }
  for (; done < length; done++) tables[0][bytes[done]]++;

  for (int table = 0; table < TABLES; table++) {
    for (int value = 0; value < 256; value++) counts[value] += tables[table][value];
  }
}
