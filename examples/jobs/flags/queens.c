// Counts the ways to place queens on a board, by backtracking.
#include <stdio.h>

enum { SIDE = 11 };

unsigned place(unsigned free_files, unsigned rising, unsigned falling) {
  if (!free_files) return 1;
  unsigned ways = 0;
  for (unsigned safe = free_files & ~(rising | falling); safe; safe &= safe - 1) {
    const unsigned file = safe & -safe;
    ways += place(free_files ^ file, (rising | file) << 1, (falling | file) >> 1);
  }
  return ways;
}

int main(void) {
  unsigned ways = 0;
  for (int side = 1; side <= SIDE; side++) ways += place((1u << side) - 1, 0, 0);
  printf("%u\n", ways);
}
