// A five-point stencil: heat spreading through a plate.
#include <stdio.h>

#include "random.h"

enum { N = 96, STEPS = 600 };
static double even[N * N], odd[N * N];

void relax(double *restrict to, const double *from, int n) {
  for (int y = 1; y < n - 1; y++)
    for (int x = 1; x < n - 1; x++) {
      const double *cell = &from[y * n + x];
      to[y * n + x] = 0.2 * (cell[0] + cell[-1] + cell[1] + cell[-n] + cell[n]);
    }
}

int main(void) {
  for (int i = 0; i < N * N; i++) even[i] = odd[i] = next_random() % 100;
  for (int step = 0; step < STEPS; step++) relax(odd, even, N), relax(even, odd, N);
  double sum = 0;
  for (int i = 0; i < N * N; i++) sum += even[i];
  printf("%.17g\n", sum);
}
