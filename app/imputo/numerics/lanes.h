/* Arithmetic on LANES numbers at once, for the compiled twins.
 *
 * A lane is one row or one cell. Lanes never mix, and a short block is padded, so a row's answer is the same to the
 * last bit whatever rows come with it. The compiler turns each loop over the lanes into vector instructions. It cannot
 * do that to the C library's exp and log, so they are written out here, without branches and accurate to about 1e-15.
 */
#ifndef IMPUTO_LANES_H
#define IMPUTO_LANES_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LANES 16
typedef double Lanes[LANES];

#define EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++)
#define FOR(index, count) for (ptrdiff_t index = 0; index < (count); index++)

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

/* Such a function is compiled for AVX-512, for AVX2 and for any x86-64, and the loader takes the CPU's best. */
#if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12
#define VECTORISED static __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED static
#endif

#define LN2_HIGH 6.93147180369123816490e-01 /* Its last bits are zero, so that its multiples are exact. */
#define LN2_LOW 1.90821492927058770002e-10
#define ROUNDER 6755399441055744.0 /* Adding 1.5 * 2^52 rounds a number, and leaves the integer in the last bits. */

INLINE double at_least(double value, double low) { return value < low ? low : value; }
INLINE double at_most(double value, double high) { return value > high ? high : value; }
INLINE double within(double value, double low, double high) { return at_most(at_least(value, low), high); }

typedef union {
    double number;
    uint64_t bits;
} Word;

INLINE uint64_t bits_of(double number) { return (Word){.number = number}.bits; }
INLINE double from_bits(uint64_t bits) { return (Word){.bits = bits}.number; }

/* With x = k log(2) + r, it gives 2^k (e^r - 1) + 2^k - less. The series is split in two, whose steps overlap. */
INLINE double exp_less(double x, double less) {
    x = within(x, -690, 690);
    double rounded = x * 1.4426950408889634 + ROUNDER, k = rounded - ROUNDER;
    double r = x - k * LN2_HIGH - k * LN2_LOW, square = r * r;
    double even =
        (((square * (1. / 479001600) + 1. / 3628800) * square + 1. / 40320) * square + 1. / 720) * square + 1. / 24;
    double odd =
        (((square * (1. / 39916800) + 1. / 362880) * square + 1. / 5040) * square + 1. / 120) * square + 1. / 6;
    double power = from_bits((bits_of(rounded) + 1023) << 52);
    return power * (r + square * (even * square + 0.5 + odd * r)) + (power - less);
}

INLINE double lane_exp(double x) { return exp_less(x, 0); }
INLINE double lane_expm1(double x) { return exp_less(x, 1); }

/* With x = 2^k m and m near one, log(m) = 2 atanh((m - 1) / (m + 1)). x must be positive and finite. */
INLINE double lane_log(double x) {
    uint64_t exponent = (bits_of(x) + (bits_of(1) - bits_of(0.7071067811865476))) >> 52;
    double m = from_bits(bits_of(x) - ((exponent - 1023) << 52));
    double k = from_bits(bits_of(ROUNDER) + exponent) - (ROUNDER + 1023);
    double s = (m - 1) / (m + 1), z = s * s, w = z * z;
    double even = (((w * (2. / 17) + 2. / 13) * w + 2. / 9) * w + 2. / 5) * w + 2;
    double odd = (((w * (2. / 19) + 2. / 15) * w + 2. / 11) * w + 2. / 7) * w + 2. / 3;
    return k * LN2_HIGH + (s * (even + odd * z) + k * LN2_LOW) + (x - x); /* The last term passes a NaN on. */
}

INLINE double lane_log1p(double x) {
    double sum = 1 + x;
    return lane_log(sum) + (x - (sum - 1)) / sum;
}

/* These two are accurate to 1e-16 of one, and not of a result that is near zero. */
INLINE double lane_asinh(double x) {
    double size = at_most(fabs(x), 1e150);
    return copysign(lane_log(size + sqrt(size * size + 1)), x);
}

INLINE double lane_sinh(double x) {
    double grown = lane_exp(x);
    return (grown - 1 / grown) / 2;
}

INLINE double lane_sigmoid(double x) { return 1 / (1 + lane_exp(-x)); }

/* products = matrix @ vectors, where the matrix is [outputs, inputs]. Four outputs at a time share each load. */
INLINE void multiply(const double *matrix, ptrdiff_t outputs, ptrdiff_t inputs, const Lanes *vectors, Lanes *products) {
    ptrdiff_t output = 0;
    for (; output + 4 <= outputs; output += 4) {
        Lanes a = {0}, b = {0}, c = {0}, d = {0};
        const double *row = matrix + output * inputs;
        FOR(input, inputs) EACH_LANE {
            double value = vectors[input][lane];
            a[lane] += row[input] * value;
            b[lane] += row[inputs + input] * value;
            c[lane] += row[2 * inputs + input] * value;
            d[lane] += row[3 * inputs + input] * value;
        }
        EACH_LANE {
            products[output][lane] = a[lane];
            products[output + 1][lane] = b[lane];
            products[output + 2][lane] = c[lane];
            products[output + 3][lane] = d[lane];
        }
    }
    for (; output < outputs; output++) {
        Lanes sum = {0};
        FOR(input, inputs) EACH_LANE sum[lane] += matrix[output * inputs + input] * vectors[input][lane];
        EACH_LANE products[output][lane] = sum[lane];
    }
}

/* Each lane's inner product of two vectors. */
INLINE void dot(const Lanes *left, const Lanes *right, ptrdiff_t length, Lanes product) {
    Lanes sum = {0};
    FOR(index, length) EACH_LANE sum[lane] += left[index][lane] * right[index][lane];
    EACH_LANE product[lane] = sum[lane];
}

#endif
