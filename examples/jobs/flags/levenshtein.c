// Edit distance by dynamic programming.
#include <stdio.h>

#include "random.h"

enum { LENGTH = 2000 };
static char first[LENGTH], second[LENGTH];
static int costs[LENGTH + 1];

int distance(const char *a, const char *b, int length, int *row) {
  for (int j = 0; j <= length; j++) row[j] = j;
  for (int i = 1; i <= length; i++) {
    int diagonal = row[0];
    row[0] = i;
    for (int j = 1; j <= length; j++) {
      int best = diagonal + (a[i - 1] != b[j - 1]);
      diagonal = row[j];
      if (row[j] + 1 < best) best = row[j] + 1;
      if (row[j - 1] + 1 < best) best = row[j - 1] + 1;
      row[j] = best;
    }
  }
  return row[length];
}

int main(void) {
  for (int i = 0; i < LENGTH; i++) first[i] = "ACGT"[next_random() % 4], second[i] = "ACGT"[next_random() % 4];
  printf("%d\n", distance(first, second, LENGTH, costs));
}
