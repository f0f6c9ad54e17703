/* Loads two of spinning_pool.c, as Python loads NumPy and SciPy, and says on whose pool the first one's products run. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    void (*product)(int), (*work)(int);
    int *jobs, *threads;
} first, second;

static void load(typeof(first) *library, const char *file) {
    void *handle = dlopen(file, RTLD_NOW);
    *library = (typeof(first)){dlsym(handle, "product"), dlsym(handle, "work"), dlsym(handle, "jobs"), dlsym(handle, "threads")};
    library->work(0);
    library->product(8);
}

/* It first gives a worker the time to fall asleep. */
static int is_on_second(void) {
    usleep(50000);
    const int before = *first.jobs;
    first.product(200);
    return *first.jobs == before;
}

/* A worker that spins may be waiting for a core at any one moment. */
static void say(const char *when, int tries) {
    int is_moved = 0;
    while (tries-- && !is_moved) is_moved = is_on_second();
    printf("%s: %s\n", when, is_moved ? "second" : "first");
    fflush(stdout);
}

static void *call_second(void *unused) { return second.product(8), NULL; }

int main(void) {
    load(&first, "./first.so"), load(&second, "./second.so");
    /* The first two products wake the two workers, to find their clocks. */
    is_on_second(), is_on_second(), first.work(0);
    say("both rest", 3);
    second.work(1), say("second spins", 400);
    second.work(0), say("it rests", 1);
    first.work(0), say("first has run", 3);
    *second.threads = 1, second.work(1), say("second spins with one thread", 5);
    *second.threads = 2, second.work(0);
    if (fork()) return wait(NULL) < 0;
    second.work(1), say("second spins after a fork", 400);
    pthread_t other;
    pthread_create(&other, NULL, call_second, NULL), pthread_join(other, NULL);
    say("another thread has called", 5);
    return 0;
}
