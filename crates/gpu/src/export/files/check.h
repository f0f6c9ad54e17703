// Fills the operands of problem.h on the host, and checks what a kernel made of them.

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum element { ELEMENT_F16, ELEMENT_BF16, ELEMENT_F32, ELEMENT_F64, ELEMENT_BYTE, ELEMENT_I32, ELEMENT_U64 };

// An array of `batch` matrices, each of `lines` runs of `length` elements. Those figures count elements.
struct operand {
    const char *name;
    enum element element;
    size_t lines, length, ld, batch, stride, bytes;
    int is_drawn, is_written;
    uint64_t seed;
    // Repeated, it is a signalling NaN of this operand's own, so that no stray store can leave a guard band as it was.
    uint64_t poison;
    // Its bytes, if they are not drawn.
    const char *given;
    // The bits that are drawn of a byte, which is an integer, two of them, or an 8-bit float.
    unsigned mask;
};

// One element of a result, and the least and greatest values that are right for it. NaN asks for a NaN.
struct sample {
    int operand;
    size_t offset;
    double low, high;
};

static size_t element_bytes(enum element element) {
    static const size_t sizes[] = {2, 2, 4, 8, 1, 4, 8};
    return sizes[element];
}

static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
    x = (x ^ x >> 27) * 0x94D049BB133111EBu;
    return x ^ x >> 31;
}

static double get(const struct operand *operand, const void *data, size_t offset) {
    if (operand->element == ELEMENT_F64) return ((const double *)data)[offset];
    if (operand->element == ELEMENT_F32) return ((const float *)data)[offset];
    if (operand->element == ELEMENT_I32) return ((const int32_t *)data)[offset];
    if (operand->element == ELEMENT_U64) return (double)((const uint64_t *)data)[offset];
    const int bits = ((const uint16_t *)data)[offset], digits = operand->element == ELEMENT_F16 ? 10 : 7;
    const int top = 0x7FFF >> digits, exponent = bits >> digits & top, fraction = bits & ((1 << digits) - 1);
    const double size = exponent == top ? (fraction ? NAN : INFINITY)
                        : exponent      ? ldexp(fraction + (1 << digits), exponent - top / 2 - digits)
                                        : ldexp(fraction, 1 - top / 2 - digits);
    return bits >> 15 ? -size : size;
}

// Writes a byte, or a number from (-1, 1), that depends only on the operand and the offset.
static void draw(const struct operand *operand, void *data, size_t offset) {
    const uint64_t bits = scramble(operand->seed + offset * 0x9E3779B97F4A7C15u);
    const double sign = bits & 1 ? -1 : 1, size = (double)(bits >> 40) / 0x1p24;
    if (operand->element == ELEMENT_BYTE) {
        ((uint8_t *)data)[offset] = (uint8_t)(bits >> 56 & operand->mask);
    } else if (operand->element == ELEMENT_F64) {
        ((double *)data)[offset] = sign * (double)(bits >> 11) / 0x1p53;
    } else if (operand->element == ELEMENT_F32) {
        ((float *)data)[offset] = (float)(sign * size);
    } else {
        const int digits = operand->element == ELEMENT_F16 ? 10 : 7, bias = 0x3FFF >> digits;
        const int exponent = size < ldexp(1, 1 - bias) ? 1 - bias : ilogb(size);
        const int rounded = ((exponent + bias - 1) << digits) + (int)rint(ldexp(size, digits - exponent));
        ((uint16_t *)data)[offset] = (uint16_t)((bits & 1) << 15 | (uint64_t)rounded);
    }
}

static size_t element_count(const struct operand *operand) { return operand->batch * operand->lines * operand->length; }

static size_t offset_of(const struct operand *operand, size_t index) {
    const size_t line = index / operand->length;
    return line / operand->lines * operand->stride + line % operand->lines * operand->ld + index % operand->length;
}

#include "problem.h"

// The buffers are the operands, and then the scratch. Each lies between two guard bands.
#define BUFFER_COUNT (OPERAND_COUNT + 1)
#define GUARD_BYTES 4096

static size_t inner_bytes(int buffer) {
    return buffer < OPERAND_COUNT ? operands[buffer].bytes : KERNSMITH_SCRATCH_BYTES;
}

static size_t guarded_bytes(int buffer) { return inner_bytes(buffer) + 2 * GUARD_BYTES; }

// Returns a buffer as it is before the call, guard bands included: numbers where it is read, and poison elsewhere.
static char *filled(int buffer) {
    char *whole = (char *)malloc(guarded_bytes(buffer));
    if (!whole) {
        fprintf(stderr, "no memory for the operands\n");
        exit(2);
    }
    const uint64_t poison = buffer < OPERAND_COUNT ? operands[buffer].poison : SCRATCH_POISON;
    for (size_t i = 0; i < guarded_bytes(buffer); i++) whole[i] = (char)(poison >> i % 8 * 8);
    if (buffer == OPERAND_COUNT) return whole;
    const struct operand *operand = &operands[buffer];
    if (operand->given) memcpy(whole + GUARD_BYTES, operand->given, operand->bytes);
    for (size_t i = 0; operand->is_drawn && i < element_count(operand); i++) {
        draw(operand, whole + GUARD_BYTES, offset_of(operand, i));
    }
    return whole;
}

// Counts a buffer's results that were not written, and one more fault if anything else was. It overwrites `after`.
static size_t stray_faults(int buffer, const char *before, char *after) {
    const char *name = buffer < OPERAND_COUNT ? operands[buffer].name : "the scratch";
    size_t faults = 0;
    if (buffer == OPERAND_COUNT) {
        memcpy(after + GUARD_BYTES, before + GUARD_BYTES, inner_bytes(buffer));
    } else if (operands[buffer].is_written) {
        const struct operand *operand = &operands[buffer];
        const size_t size = element_bytes(operand->element);
        for (size_t index = 0; index < element_count(operand); index++) {
            const size_t offset = offset_of(operand, index), at = GUARD_BYTES + offset * size;
            if (!memcmp(after + at, before, size) && !faults++) printf("%s[%zu] was never written\n", name, offset);
            memcpy(after + at, before + at, size);
        }
    }
    if (!memcmp(before, after, guarded_bytes(buffer))) return faults;
    printf("memory in or beside %s was written, where no result belongs\n", name);
    return faults + 1;
}

// Checks that the samples are right, and that all the results and nothing else were written. Prints the verdict.
static int is_right(char *const *whole_before, char *const *whole_after) {
    void *before[OPERAND_COUNT], *after[OPERAND_COUNT];
    for (int i = 0; i < OPERAND_COUNT; i++) {
        before[i] = whole_before[i] + GUARD_BYTES;
        after[i] = whole_after[i] + GUARD_BYTES;
    }
    size_t wrong = 0;
    for (size_t index = 0; index < sample_count(); index++) {
        const struct sample expected = sample_at(index, before);
        const double found = get(&operands[expected.operand], after[expected.operand], expected.offset);
        const int may_be_nan = isnan(expected.low) || (expected.low == -INFINITY && expected.high == INFINITY);
        if (isnan(found) ? may_be_nan : expected.low <= found && found <= expected.high) continue;
        if (!wrong++) {
            printf("%s[%zu] is %.9g, and should be from %.9g to %.9g\n", operands[expected.operand].name,
                   expected.offset, found, expected.low, expected.high);
        }
    }
    for (int i = 0; i < BUFFER_COUNT; i++) wrong += stray_faults(i, whole_before[i], whole_after[i]);
    printf("check: %s (%zu results compared, %zu faults)\n", wrong ? "FAILED" : "passed", sample_count(), wrong);
    return !wrong;
}

// The program's argument. Anything else than a number must not pass for device 0.
static int device_number(const char *text) {
    if (*text && strlen(text) < 9 && strspn(text, "0123456789") == strlen(text)) return atoi(text);
    fprintf(stderr, "expected the number of a device, found \"%s\"\n", text);
    exit(2);
}

static int by_value(const void *x, const void *y) {
    return (*(const double *)x > *(const double *)y) - (*(const double *)x < *(const double *)y);
}

static void print_median(double *times_us, size_t count) {
    qsort(times_us, count, sizeof *times_us, by_value);
    const double time_us = times_us[count / 2];
    printf("time: %.3f us, %.1f GFLOP/s, %.1f GB/s\n", time_us, FLOP_COUNT / time_us / 1e3, BYTE_COUNT / time_us / 1e3);
}
