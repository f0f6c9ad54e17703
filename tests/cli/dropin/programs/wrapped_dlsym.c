/* Wraps `dlsym`, as profilers and GPU schedulers do, so that RTLD_NEXT means the library after this one. */
#define _GNU_SOURCE
#include <dlfcn.h>

void *dlsym(void *handle, const char *name) {
    void *(*next)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    void *volatile found = next(handle, name);
    return found;
}
