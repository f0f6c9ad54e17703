/* A BLAS whose integers are INT, under the plain names. It multiplies untransposed matrices, and says that it did. */
#include <stdio.h>
#include <stdlib.h>

static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 1; }

#if defined(AS_MKL)
int MKL_Get_Max_Threads(void) { return 1; }
int MKL_Domain_Get_Max_Threads(int domain) { return domain == 1 ? setting("MOCK_THREADS") : 1; }
#ifndef WITHOUT_CBWR
int MKL_CBWR_Get(int what) { return setting("MOCK_BRANCH"); }
#endif
#elif defined(AS_BLIS)
long bli_thread_get_num_threads(void) { return -1; }
long bli_thread_get_jc_nt(void) { return 1; }
long bli_thread_get_pc_nt(void) { return -1; }
long bli_thread_get_ic_nt(void) { return setting("MOCK_THREADS"); }
long bli_thread_get_jr_nt(void) { return -1; }
long bli_thread_get_ir_nt(void) { return -1; }
#elif !defined(WITHOUT_GETTER)
const char *openblas_get_config(void) { return "OpenBLAS 1.0"; }
int openblas_get_num_threads(void) { return setting("MOCK_THREADS"); }
#endif

void cblas_sgemm(void) { abort(); }

#ifndef WITHOUT_DOT
double ddot_(const INT *n, const double *x, const INT *incx, const double *y, const INT *incy) {
    double sum = 0;
    for (INT i = 0; i < *n; i++) sum += x[i] * y[i];
    return sum;
}
#endif

#ifdef F2C
double sdot_(const INT *n, const float *x, const INT *incx, const float *y, const INT *incy) { return *x * *y; }
#endif

void dgemm_(const char *trans_a, const char *trans_b, const INT *m, const INT *n, const INT *k, const double *alpha,
            const double *a, const INT *lda, const double *b, const INT *ldb, const double *beta, double *c,
            const INT *ldc) {
    printf("host%zu ", 8 * sizeof(INT));
    for (INT j = 0; j < *n; j++)
        for (INT i = 0; i < *m; i++) {
            double sum = 0;
            for (INT l = 0; l < *k; l++) sum += a[i + l * *lda] * b[l + j * *ldb];
            c[i + j * *ldc] = *alpha * sum;
        }
}

/* As in the reference CBLAS, this calls the exported Fortran routine. */
void cblas_dgemm(int order, int trans_a, int trans_b, INT m, INT n, INT k, double alpha, const double *a, INT lda,
                 const double *b, INT ldb, double beta, double *c, INT ldc) {
    dgemm_("N", "N", &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc);
}

void zsyrk_(void) { printf("syrk "); }
