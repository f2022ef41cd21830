/* A row's random numbers, as in noise.py. */
#include "imputo/numerics/lanes.h"

INLINE uint64_t mixed(uint64_t word) {
    word += 0x9E3779B97F4A7C15u;
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9u;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBu;
    return word ^ (word >> 31);
}

INLINE double random_level(uint64_t state, uint64_t draw, uint64_t column, uint64_t stage) {
    uint64_t word = mixed(state ^ mixed(draw + (stage << 48) + (column << 24)));
    return (from_bits(bits_of(1) | word >> 12) - 1) + 0x1p-53;
}

/* The normal quantile by Wichura's algorithm AS 241 (1988): ratios of polynomials for the centre and for the tails. */
static const double QUANTILE_POLYNOMIALS[3][2][8] = {
    {{2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4, 4.5921953931549871457e4,
      1.3731693765509461125e4, 1.9715909503065514427e3, 1.3314166789178437745e2, 3.3871328727963666080},
     {5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4, 2.1213794301586595867e4,
      5.3941960214247511077e3, 6.8718700749205790830e2, 4.2313330701600911252e1, 1}},
    {{7.74545014278341407640e-4, 2.27238449892691845833e-2, 2.41780725177450611770e-1, 1.27045825245236838258,
      3.64784832476320460504, 5.76949722146069140550, 4.63033784615654529590, 1.42343711074968357734},
     {1.05075007164441684324e-9, 5.47593808499534494600e-4, 1.51986665636164571966e-2, 1.48103976427480074590e-1,
      6.89767334985100004550e-1, 1.67638483018380384940, 2.05319162663775882187, 1}},
    {{2.01033439929228813265e-7, 2.71155556874348757815e-5, 1.24266094738807843860e-3, 2.65321895265761230930e-2,
      2.96560571828504891230e-1, 1.78482653991729133580, 5.46378491116411436990, 6.65790464350110377720},
     {2.04426310338993978564e-15, 1.42151175831644588870e-7, 1.84631831751005468180e-5, 7.86869131145613259100e-4,
      1.48753612908506148525e-2, 1.36929880922735805310e-1, 5.99832206555887937690e-1, 1}},
};

INLINE double polynomial(const double *c, double x) {
    return ((((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5]) * x + c[6]) * x + c[7];
}

INLINE double of_part(int side, double centred, double root) {
    double centre = polynomial(QUANTILE_POLYNOMIALS[0][side], 0.180625 - centred * centred);
    double near = polynomial(QUANTILE_POLYNOMIALS[1][side], root - 1.6);
    double far = polynomial(QUANTILE_POLYNOMIALS[2][side], root - 5);
    return fabs(centred) <= 0.425 ? centre : root <= 5 ? near : far;
}

INLINE double normal_score(double level) {
    double centred = level - 0.5, root = sqrt(-lane_log(at_most(level, 1 - level)));
    double ratio = of_part(0, centred, root) / of_part(1, centred, root);
    return fabs(centred) <= 0.425 ? centred * ratio : copysign(ratio, centred);
}

/* `scores` is [columns, draws, rows]. */
VECTORISED void set_normals(
    const uint64_t *states, ptrdiff_t rows, ptrdiff_t draws, ptrdiff_t columns, uint64_t stage, double *scores
) {
    for (ptrdiff_t first = 0; first < rows; first += LANES) {
        ptrdiff_t count = rows - first < LANES ? rows - first : LANES;
        uint64_t own[LANES] = {0};
        memcpy(own, states + first, count * sizeof(uint64_t));
        FOR(column, columns) FOR(draw, draws) {
            Lanes found;
            EACH_LANE found[lane] = normal_score(random_level(own[lane], draw, column, stage));
            FOR(lane, count) scores[(column * draws + draw) * rows + first + lane] = found[lane];
        }
    }
}
