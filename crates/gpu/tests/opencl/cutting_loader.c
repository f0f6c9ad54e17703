// A loader with no driver, which cuts the list of drivers in place as Khronos's does.

#include <stdlib.h>
#include <string.h>

int clGetPlatformIDs(unsigned room, void *platforms, unsigned *count) {
    *strchr(getenv("OCL_ICD_FILENAMES"), ':') = 0;
    return -9876;
}
