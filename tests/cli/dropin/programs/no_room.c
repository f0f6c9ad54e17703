/* Factors a matrix of 48 MB in place, with no room for a copy of it. */
#include <stdio.h>
#include <sys/resource.h>

void dgetrf_();

int main(void) {
    enum { ROWS = 1 << 20, COLUMNS = 6 };
    static double a[COLUMNS][ROWS];
    int pivots[COLUMNS], info;
    long pages;
    for (int i = 0; i < COLUMNS; i++) a[i][i] = 2, a[i][ROWS - 1] = 1;
    if (fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) != 1) return 1;
    setrlimit(RLIMIT_AS, &(struct rlimit){4096 * pages + (32 << 20), RLIM_INFINITY});
    dgetrf_(&(int){ROWS}, &(int){COLUMNS}, a, &(int){ROWS}, pivots, &info);
    printf("%d %g\n", info, a[COLUMNS - 1][ROWS - 1]);
    return 0;
}
