/* Calls embedded_blas.c in the way that each word names, and prints a checksum of each result. */
#include <fenv.h>
#include <float.h>
#include <glob.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void sgemm_(), cblas_sgemm_batch();
float sdot_();
void cblas_gemm_bf16bf16f32(int, int, int, int, int, int, float, const void *, int, const void *, int, float, float *, int);

enum { SIDE = 200, ROOM = SIDE * SIDE };
static float a[ROOM], b[ROOM], c[ROOM];
static const float alpha = 2, beta = 1;

static void product(int m, int n, int k) { sgemm_("T", "N", &m, &n, &k, &alpha, a, &k, b, &k, &beta, c, &m); }

static void batch(int last) {
    const int turned = 112, plain = 111, m = 5, n = 7, k = 3, count = 3;
    const float *as[] = {a, a + 20, a + last}, *bs[] = {b, b, b};
    float *cs[] = {c, c + 35, c + 70};
    cblas_sgemm_batch(102, &turned, &plain, &m, &n, &k, &alpha, as, &k, bs, &k, &beta, cs, &m, 1, &count);
}

static void narrow(void) {
    unsigned short halves[100];
    for (int i = 0; i < 100; i++) memcpy(halves + i, (char *)(a + i) + 2, 2);
    cblas_gemm_bf16bf16f32(102, 111, 112, 4, 6, 9, alpha, halves, 4, halves + 40, 6, 0, c, 4);
}

/* Only the last element of the result overflows, and it is not the calling thread's. */
static void overflow(void) {
    a[ROOM - 1] = b[ROOM - 1] = FLT_MAX / 1e6;
    feclearexcept(FE_ALL_EXCEPT);
    product(SIDE, SIDE, SIDE);
    printf("overflow %d, ", fetestexcept(FE_OVERFLOW) != 0);
    memset(c, 0, sizeof c);
}

/*
 * The process's threads that are kernsmith's, and the others. A thread names itself when it first runs, and a call does
 * not wait for that, so they are counted once all but this one sleep.
 */
static void threads(void) {
    int ours, all, awake;
    alarm(60);
    do {
        usleep(1000);
        glob_t tasks;
        if (glob("/proc/self/task/*/stat", 0, NULL, &tasks)) abort();
        ours = all = awake = 0;
        for (char **path = tasks.gl_pathv; *path; path++) {
            char name[16], state;
            FILE *stat = fopen(*path, "r");
            if (!stat) continue;
            if (fscanf(stat, "%*d (%15[^)]) %c", name, &state) == 2)
                all++, ours += strstr(name, "kernsmith") != NULL, awake += state != 'S';
            fclose(stat);
        }
        globfree(&tasks);
    } while (awake > 1);
    printf("%d %d threads, ", ours, all - ours);
}

/* Starts OpenMP, and makes products until its second thread has worked for a tenth of a second. */
static void until_team(void) {
    clockid_t clock;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) pthread_getcpuclockid(pthread_self(), &clock);
    alarm(60);
    struct timespec spent = {0};
    for (; !spent.tv_sec && spent.tv_nsec < 1e8; clock_gettime(clock, &spent)) product(SIDE, SIDE, SIDE);
}

int main(int argc, char **argv) {
    for (int i = 0; i < ROOM; i++) a[i] = i % 7 - 3, b[i] = i % 5 - 2;
    for (char **word = argv + 1; *word; word++) {
        if (!strcmp(*word, "small")) product(9, 8, 7);
        else if (!strcmp(*word, "large")) product(SIDE, SIDE, SIDE);
        else if (!strcmp(*word, "batch")) batch(40);
        else if (!strcmp(*word, "uneven")) batch(41);
        else if (!strcmp(*word, "bf16")) narrow();
        else if (!strcmp(*word, "dot")) c[0] = sdot_(&(int){50}, a, &(int){1}, b + 1, &(int){1});
        else if (!strcmp(*word, "overflow")) overflow();
        else if (!strcmp(*word, "threads")) threads();
        else if (!strcmp(*word, "fork")) {
            fflush(stdout);
            if (fork()) return wait(NULL) < 0;
            alarm(60);
        } else if (!strcmp(*word, "openmp")) {
#pragma omp parallel num_threads(2)
            usleep(1);
        } else if (!strcmp(*word, "until_team")) until_team();
        else if (!strcmp(*word, "pause")) omp_pause_resource_all(omp_pause_soft);
        else abort();
    }
    double sum = 0;
    for (int i = 0; i < ROOM; i++) sum += c[i] * (1 + i % 11);
    printf("%.0f\n", sum);
    return 0;
}
