// A priority queue of events, as in a simulation.
#include <stdio.h>

#include "random.h"

enum { PENDING = 4096, EVENTS = 150000 };
static uint32_t queue[PENDING];

void sift(uint32_t *heap, int count, uint32_t key) {
  int hole = 0;
  for (int child = 1; child < count; child = 2 * hole + 1) {
    if (child + 1 < count && heap[child + 1] < heap[child]) child++;
    if (key <= heap[child]) break;
    heap[hole] = heap[child];
    hole = child;
  }
  heap[hole] = key;
}

int main(void) {
  uint32_t hash = 0;
  for (int event = 0; event < EVENTS; event++) {
    hash = hash * 31 + queue[0];
    sift(queue, PENDING, queue[0] + next_random() % 100000);
  }
  printf("%u\n", hash);
}
