/* Factors and solves with matrices that are not finite, or are singular, and prints `info` and what became of them. */
#include <math.h>
#include <stdio.h>

void dpotrf_(), dgetrf_(), dgetrs_(), dgesv_(), dtrsm_(), dtrtrs_();

int main(void) {
    const int two = 2, one = 1;
    const double alpha = 1;
    int info, pivots[2];

    double unread[] = {4, 2, NAN, 5}, spoilt[] = {4, NAN, 2, 5};
    dpotrf_("L", &two, unread, &two, &info, 1L);
    printf("%d %g\n", info, unread[2]);
    dpotrf_("L", &two, spoilt, &two, &info, 1L);
    printf("%d %g\n", info, spoilt[0]);

    double infinite[] = {1, INFINITY, 2, 3}, singular[] = {1, 2, 2, 4}, b[] = {0, 0}, c[] = {0, 0};
    dgetrf_(&two, &two, infinite, &two, pivots, &info);
    printf("%d %d %g\n", info, pivots[0], infinite[3]);
    dgetrf_(&two, &two, singular, &two, pivots, &info);
    printf("%d %d %g\n", info, pivots[0], singular[3]);

    /* Substitution divides zero by zero here, but the reference passes over a right-hand side of zero. */
    dgetrs_("N", &two, &one, singular, &two, pivots, b, &two, &info, 1L);
    dtrsm_("L", "U", "N", "N", &two, &one, &alpha, singular, &two, c, &two, 1L, 1L, 1L, 1L);
    printf("%g %g\n", b[1], c[1]);
    double untouched[] = {1, 2, 3, 4};
    dtrtrs_("U", "N", "N", &two, &two, singular, &two, untouched, &two, &info, 1L, 1L, 1L);
    printf("%d %g\n", info, untouched[3]);

    /* These are singular, but whether a pivot is exactly zero depends on the order of the arithmetic. */
    const int three = 3;
    double textbook[][9] = {{1, 4, 7, 2, 5, 8, 3, 6, 9}, {2, 1, 3, 4, 3, 7, 6, 5, 11}, {.1, .4, .7, .2, .5, .8, .3, .6, .9}};
    for (int each = 0; each < 3; each++) {
        double x[] = {1, 0, 0};
        int rows[3];
        dgesv_(&three, &one, textbook[each], &three, rows, x, &three, &info);
        printf("%d %a %a\n", info, textbook[each][8], x[0]);
    }
    return 0;
}
