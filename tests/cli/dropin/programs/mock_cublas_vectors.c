/* The routines of levels 1 and 2 of the mock cuBLAS, which print their names. */
#include <stdio.h>

#define ROUTINE(name) int cublas##name() { return puts("cublas " #name) < 0; }
ROUTINE(Saxpy_v2) ROUTINE(Sscal_v2) ROUTINE(Dswap_v2_64) ROUTINE(Sdot_v2)
ROUTINE(Isamax_v2) ROUTINE(Isamax_v2_64) ROUTINE(Sgemv_v2) ROUTINE(Sger_v2)
