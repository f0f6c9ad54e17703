/* Makes seeded calls of every routine twice, once as a program does and once straight into the host's library, and
 * prints each whose values differ, or which raises a floating-point flag that the host's does not.
 *
 * differential LIBRARY PREFIX KINDS. REAL is float or double. Each letter of KINDS names a kind of data:
 *   e  small integers, whose results are exact      r  random numbers
 *   i  positive integers and infinities             n  integers and NaNs
 *   x  numbers whose squares are out of range       z  zeros and infinities of both signs
 *   o  sums that overflow in some orders            t  as i, with traps enabled
 *   m  a few NaNs, which a library that skips the zeros of x can miss */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GEMM, GEMV, GER, AXPY, SCAL, COPY, SWAP, DOT, ASUM, NRM2, IAMAX, ROUTINES };
static const char *const names[] = {"%cgemm", "%cgemv", "%cger",  "%caxpy", "%cscal", "%ccopy",
                                    "%cswap", "%cdot",  "%casum", "%cnrm2", "i%camax"};
enum { IS_DOUBLE = sizeof(REAL) == 8, SIDE = 40, LD = SIDE + 3, ROOM = LD * LD, SHAPES = 12 };

typedef struct {
    int routine, order, trans_a, trans_b, m, n, k, incx, incy;
    REAL alpha, beta;
} Call;

typedef struct {
    REAL a[ROOM], x[ROOM], y[ROOM], result;
} Operands;

static int below(int count) { return lrand48() % count; }

static REAL draw(char kind, REAL scale) {
    const int is_special = below(40) == 0;
    switch (kind) {
    case 'e': return below(9) - 4;
    case 'r': return drand48() - 0.5;
    case 'n': return is_special ? NAN : below(9) - 4;
    case 'm': return is_special && !below(8) ? NAN : below(3) - 1;
    case 'x': return scale * (1 + below(4));
    case 'z': return is_special ? (below(2) ? INFINITY : -INFINITY) : below(3) - 1;
    case 'o': return is_special ? (below(2) - 0.5) * (IS_DOUBLE ? DBL_MAX : FLT_MAX) * 1.5 : 1;
    default: return is_special ? INFINITY : 1 + below(4);
    }
}

static Call any_call(int routine) {
    const int length = routine <= GER ? SIDE : ROOM / 3, is_strided = below(3) == 0;
    const int is_backwards = is_strided && below(2) && routine != SCAL && routine < ASUM;
    return (Call){routine, 101 + below(2), 111 + below(2), 111 + below(2), 3 + below(SIDE - 2), 5 + below(length - 4),
                  1 + below(SIDE), is_backwards ? -2 : is_strided ? 3 : 1, is_strided ? 2 : 1, 2 + below(2), below(3)};
}

#define CALL(type, parameters, ...) ((type(*) parameters)function)(__VA_ARGS__)

/* Returns the flags that the call raised. */
static int perform(void *function, Call c, Operands *o, int traps) {
    typedef const REAL *In;
    size_t position = 0;
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(traps);
    switch (c.routine) {
    case GEMM:
        CALL(void, (int, int, int, int, int, int, REAL, In, int, In, int, REAL, REAL *, int), c.order, c.trans_a,
             c.trans_b, c.m, c.n, c.k, c.alpha, o->a, LD, o->x, LD, c.beta, o->y, LD);
        break;
    case GEMV:
        CALL(void, (int, int, int, int, REAL, In, int, In, int, REAL, REAL *, int), c.order, c.trans_a, c.m, c.n,
             c.alpha, o->a, LD, o->x, c.incx, c.beta, o->y, c.incy);
        break;
    case GER:
        CALL(void, (int, int, int, REAL, In, int, In, int, REAL *, int), c.order, c.m, c.n, c.alpha, o->x, c.incx,
             o->y, c.incy, o->a, LD);
        break;
    case AXPY: CALL(void, (int, REAL, In, int, REAL *, int), c.n, c.alpha, o->x, c.incx, o->y, c.incy); break;
    case SCAL: CALL(void, (int, REAL, REAL *, int), c.n, c.alpha, o->x, c.incx); break;
    case COPY:
    case SWAP: CALL(void, (int, REAL *, int, REAL *, int), c.n, o->x, c.incx, o->y, c.incy); break;
    case DOT: o->result = CALL(REAL, (int, In, int, In, int), c.n, o->x, c.incx, o->y, c.incy); break;
    case IAMAX: position = CALL(unsigned, (int, In, int), c.n, o->x, c.incx); break;
    default: o->result = CALL(REAL, (int, In, int), c.n, o->x, c.incx);
    }
    fedisableexcept(traps);
    const int flags = fetestexcept(FE_ALL_EXCEPT);
    if (c.routine == IAMAX) o->result = position;
    return flags;
}

/* Within a tolerance that is relative to the host's value plus `floor`. */
static int agree(const Operands *ours, const Operands *theirs, double tolerance, double floor) {
    const REAL *x = (const REAL *)ours, *y = (const REAL *)theirs;
    for (size_t i = 0; i < sizeof(Operands) / sizeof(REAL); i++) {
        const int is_near = isfinite(y[i]) && fabs(x[i] - y[i]) <= tolerance * (fabs(y[i]) + floor);
        if (!(x[i] == y[i] || (isnan(x[i]) && isnan(y[i])) || is_near)) return 0;
    }
    return 1;
}

static void compare(const char *name, void *ours, void *theirs, Call call, char kind) {
    static Operands mine, hosts;
    const REAL scale = ldexp(1, (below(2) ? 1 : -1) * (IS_DOUBLE ? 600 : 80));
    for (int i = 0; i < ROOM; i++) mine.a[i] = draw(kind, scale), mine.x[i] = draw(kind, scale), mine.y[i] = draw(kind, scale);
    hosts = mine;
    /* Some libraries raise flags of their own beside an infinity, and would not survive a trap. */
    const int allowed = perform(theirs, call, &hosts, 0);
    const int traps = kind == 't' ? (FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO) & ~allowed : 0;
    errno = EDOM;
    const int raised = perform(ours, call, &mine, traps), kept_errno = errno == EDOM;

    const int is_rounded = kind == 'r' || kind == 'o' || call.routine == NRM2;
    const int extra = raised & ~allowed & ~(is_rounded ? FE_INEXACT : 0);
    const double tolerance = is_rounded ? 200 * (IS_DOUBLE ? DBL_EPSILON : FLT_EPSILON) : 0;
    const int has_values = kind == 'o' || agree(&mine, &hosts, tolerance, kind == 'r' && call.routine != NRM2);
    if (extra || !has_values || !kept_errno)
        printf("%s %dx%dx%d incx %d beta %g, kind %c: extra flags %#x, values agree: %d, errno kept: %d\n", name, call.m,
               call.n, call.k, call.incx, call.beta, kind, extra, has_values, kept_errno);
}

int main(int argc, char **argv) {
    void *host = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    if (!host) return fprintf(stderr, "%s\n", dlerror()), 1;
    for (int routine = 0; routine < ROUTINES; routine++) {
        char name[64];
        sprintf(name + sprintf(name, "%scblas_", argv[2]), names[routine], IS_DOUBLE ? 'd' : 's');
        for (int shape = 0; shape < SHAPES; shape++) {
            srand48(routine * SHAPES + shape);
            const Call call = any_call(routine);
            const int overwrites = routine >= DOT || (routine <= GEMV && call.beta == 0);
            for (const char *kind = argv[3]; *kind; kind++) {
                if ((*kind == 'x' && routine < ASUM) || (*kind == 'o' && !overwrites)) continue;
                compare(name, dlsym(RTLD_DEFAULT, name), dlsym(host, name), call, *kind);
            }
        }
    }
    return 0;
}
