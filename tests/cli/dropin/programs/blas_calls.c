/* A plug-in that calls a BLAS whose integers are INT, in the way that each word names, and prints the results. */
#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void dgemm_(const char *, const char *, const INT *, const INT *, const INT *, const double *, const double *,
            const INT *, const double *, const INT *, const double *, double *, const INT *);
void cblas_dgemm(int, int, int, INT, INT, INT, double, const double *, INT, const double *, INT, double, double *, INT);
void zsyrk_(void);

static const double a[] = {1, 2, 3, 4, 5, 6, 7, 8}, b[] = {1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 1, 1}, alpha = 2, beta = 0;

/* A 2 by 4 matrix times a 4 by 3. A column of one needs no leading dimension, so that can be any. */
static void multiply(INT n, INT ldc, int by_cblas) {
    double c[6] = {0};
    /* The 32 bits after each size are not zero, so reading it too wide shows. */
    const INT sizes[] = {2, n, 4, ldc, 1};
    if (by_cblas) cblas_dgemm(102, 111, 111, 2, n, 4, alpha, a, 2, b, 4, beta, c, ldc);
    else dgemm_("N", "N", sizes, sizes + 1, sizes + 2, &alpha, a, sizes, b, sizes + 2, &beta, c, sizes + 3);
    printf("%g %g\n", c[0], c[2 * n - 1]);
}

static void in_place(void) {
    double square[] = {1, 2, 3, 4};
    const INT two = 2;
    dgemm_("N", "N", &two, &two, &two, &alpha, square, &two, b, &two, &beta, square, &two);
    puts("in place");
}

static void *hundred(void *unused) {
    for (int call = 0; call < 100; call++) multiply(3, 2, 0);
    return NULL;
}

static void in_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, hundred, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void in_child(void) {
    fflush(stdout);
    if (fork() == 0) {
        multiply(3, 2, 0);
        multiply(2, 2, 0);
        _exit(0);
    }
    wait(NULL);
}

static void in_parallel_region(void) {
#pragma omp parallel num_threads(2)
    multiply(3, 2, 0);
}

static void *once(void *unused) {
    multiply(3, 2, 0);
    return NULL;
}

/* The loader's list is locked meanwhile, as by threadpoolctl. */
static int wait_for_a_call(struct dl_phdr_info *info, size_t size, void *unused) {
    pthread_t thread;
    alarm(20);
    return !pthread_create(&thread, NULL, once, NULL) && !pthread_join(thread, NULL);
}

void plug_in(char **words) {
    for (; *words; words++) {
        if (!strcmp(*words, "fortran")) multiply(3, 2, 0);
        else if (!strcmp(*words, "cblas")) multiply(3, 2, 1);
        else if (!strcmp(*words, "other")) multiply(2, 2, 0);
        else if (!strcmp(*words, "huge_ld")) multiply(1, (INT)1 << (8 * sizeof(INT) - 2), 0);
        else if (!strcmp(*words, "many")) for (int call = 0; call < 70000; call++) multiply(2, 2, 0);
        else if (!strcmp(*words, "many_tuned")) for (int call = 0; call < 700; call++) hundred(0);
        else if (!strcmp(*words, "in_place")) in_place();
        else if (!strcmp(*words, "syrk")) zsyrk_();
        else if (!strcmp(*words, "threads")) in_threads();
        else if (!strcmp(*words, "child")) in_child();
        else if (!strcmp(*words, "openmp")) in_parallel_region();
        else if (!strcmp(*words, "listing")) dl_iterate_phdr(wait_for_a_call, NULL);
        else if (!strcmp(*words, "die")) raise(SIGKILL);
        else abort();
    }
}
