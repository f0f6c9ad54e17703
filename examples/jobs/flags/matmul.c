// Dense single-precision matrix product.
#include <stdio.h>

#include "random.h"

enum { N = 128, REPEATS = 20 };
static float left[N * N], right[N * N], product[N * N];

void multiply(float *restrict c, const float *a, const float *b, int n) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}

int main(void) {
  for (int i = 0; i < N * N; i++) left[i] = next_random() % 17 / 7.0f, right[i] = next_random() % 13 / 3.0f;
  for (int repeat = 0; repeat < REPEATS; repeat++) multiply(product, left, right, N);
  double sum = 0;
  for (int i = 0; i < N * N; i++) sum += product[i];
  printf("%.17g\n", sum);
}
