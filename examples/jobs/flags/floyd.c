// Shortest paths between all pairs of nodes (Floyd and Warshall).
#include <stdio.h>

#include "random.h"

enum { NODES = 288 };
static int32_t lengths[NODES * NODES];

void shorten(int32_t *paths, int n) {
  for (int via = 0; via < n; via++)
    for (int from = 0; from < n; from++) {
      const int32_t first = paths[from * n + via];
      for (int to = 0; to < n; to++) {
        const int32_t detour = first + paths[via * n + to];
        paths[from * n + to] = detour < paths[from * n + to] ? detour : paths[from * n + to];
      }
    }
}

int main(void) {
  for (int i = 0; i < NODES * NODES; i++) lengths[i] = 1 + next_random() % 1000;
  shorten(lengths, NODES);
  int64_t sum = 0;
  for (int i = 0; i < NODES * NODES; i++) sum += lengths[i];
  printf("%lld\n", (long long)sum);
}
