// Counts keys in an open-addressed hash table.
#include <stdio.h>

#include "random.h"

enum { SLOTS = 8192, DISTINCT = 6000, KEYS = 900000 };
struct slot {
  uint32_t key, count;
};
static struct slot slots[SLOTS];

uint32_t tally(struct slot *table, uint32_t key) {
  uint32_t index = key * 0x85EBCA6Bu;
  index = (index ^ index >> 15) * 0xC2B2AE35u >> 16;
  while (table[index % SLOTS].count && table[index % SLOTS].key != key) index++;
  table[index % SLOTS].key = key;
  return ++table[index % SLOTS].count;
}

int main(void) {
  uint32_t sum = 0;
  for (int i = 0; i < KEYS; i++) sum += tally(slots, next_random() % DISTINCT);
  printf("%u\n", sum);
}
