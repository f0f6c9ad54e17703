/* Calls three routines at one size many times, then from another thread, then at other sizes, all from the same places. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

enum { BY_ROWS = 101, PLAIN = 111, LOWER = 122, UNIT = 132, LEFT = 141, LONGEST = 24 };

double ddot_(const int *, const double *, const int *, const double *, const int *);
void dgemm_(), cblas_dtrsm(int, int, int, int, int, int, int, double, const double *, int, double *, int);

/* The product is 2 x n x 2, or n x 2 x 2 if it is turned. */
static double calls(int n, int is_turned) {
    const int one = 1, two = 2;
    const double a[] = {1, 2, 3, 1}, alpha = 1, beta = 0;
    double b[2 * LONGEST], c[2 * LONGEST];
    for (int i = 0; i < 2 * n; i++) b[i] = i;
    cblas_dtrsm(BY_ROWS, LEFT, LOWER, PLAIN, UNIT, 2, n, 1, a, 2, b, n);
    const int *rows = is_turned ? &n : &two, *columns = is_turned ? &two : &n;
    dgemm_("N", "N", rows, columns, &two, &alpha, is_turned ? b : a, rows, is_turned ? a : b, &two, &beta, c, rows, 1L, 1L);
    return ddot_(&n, b, &one, c + n, &one);
}

static void *repeat(void *times) {
    double sum = 0;
    for (long i = 0; i < (long)times; i++) sum += calls(5, 0);
    printf("%.0f\n", sum);
    return NULL;
}

int main(void) {
    pthread_t other;
    /* Each 64 KiB of a stack has a count of its own, so the calls start at the top of one, wherever the stack is. */
    volatile char skipped[(uintptr_t)&other % 65536 + 1];
    skipped[0] = 0;
    repeat((void *)70000);
    if (pthread_create(&other, NULL, repeat, (void *)100) || pthread_join(other, NULL)) return 1;
    printf("%.0f %.0f\n", calls(5, 1), calls(LONGEST, 0));
    return 0;
}
