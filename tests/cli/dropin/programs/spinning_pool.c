/* An OpenBLAS whose one worker spins only when it is told to. With CALLER, a module that calls it. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stddef.h>

#ifdef CALLER
void sgemm_();

void product(int side) {
    static float a[200 * 200], c[200 * 200];
    const float alpha = 1, beta = 0;
    sgemm_("N", "N", &side, &side, &side, &alpha, a, &side, a, &side, &beta, c, &side);
}
#else
int blas_server_avail, threads = 2, jobs;
static atomic_int is_spinning;
static sem_t posted, done;
static void *(*job)(void *), *job_argument;

int openblas_get_parallel(void) { return 1; }
int openblas_get_num_threads(void) { return threads; }
void sgemm_(void) {}
double ddot_(const int *n, const double *x, const int *incx, const double *y, const int *incy) { return *n == 3 ? 6 : 0; }

static void *serve(void *unused) {
    for (;; sem_post(&done)) {
        while (is_spinning ? sem_trywait(&posted) : sem_wait(&posted)) {}
        job(job_argument);
    }
}

static void forget_worker(void) { blas_server_avail = is_spinning = 0; }
static void *nothing(void *unused) { return NULL; }

int gotoblas_pthread(int count, void *(*entry)(void *), char *argument, int stride) {
    if (!blas_server_avail) {
        pthread_t worker;
        sem_init(&posted, 0, 0), sem_init(&done, 0, 0);
        pthread_create(&worker, NULL, serve, NULL);
        pthread_atfork(NULL, NULL, forget_worker);
        blas_server_avail = 1;
    }
    jobs++, job = entry, job_argument = argument + stride;
    sem_post(&posted);
    entry(argument);
    return sem_wait(&done);
}

/* Runs a job of its own, after which its worker spins or sleeps. */
void work(int spins) {
    is_spinning = spins;
    gotoblas_pthread(2, nothing, NULL, 0);
}
#endif
