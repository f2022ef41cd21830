/* The E-step of mixture.py, on one row in each lane. conditioning.py has the formulas. */
#include "imputo/numerics/lanes.h"

static double DEGREES_OF_FREEDOM, LEAST_LOG_RESPONSIBILITY, LEAST_PIVOT;

typedef ptrdiff_t Places[LANES];

/* Rows with fewer than `gaps` missing features list the spare feature for the rest. */
typedef struct {
    ptrdiff_t width, gaps;
    Places *missing; /* [gaps] */
    Lanes *seen;     /* [width]: one or zero */
    Lanes *filled;   /* [encodings, width], with zero in the gaps */
    Lanes freedom;   /* nu + p */
} Rows;

/* What one component makes of the rows. It takes (gaps + 3) * gaps + 2 sets of lanes. */
typedef struct {
    double *share;    /* first the log density, and then the responsibility */
    double *reach;    /* nu + d */
    Lanes *shortfall; /* [gaps] */
    Lanes *variances; /* [gaps], before they are stretched */
    Lanes *factor;    /* [gaps + 1, gaps] */
} Given;

/* Replaces the lower triangle by its Cholesky factor L, but for the diagonal, which gets its reciprocals. The row
 * after the square, b, becomes inv(L) b. */
INLINE void factorise(Lanes *square, ptrdiff_t size, Lanes log_determinant) {
    Lanes known, product;
    EACH_LANE log_determinant[lane] = 0, product[lane] = 1;
    FOR(column, size) {
        Lanes *pivot_row = square + column * size;
        dot(pivot_row, pivot_row, column, known);
        EACH_LANE {
            double pivot = at_least(pivot_row[column][lane] - known[lane], LEAST_PIVOT);
            product[lane] *= pivot;
            pivot_row[column][lane] = 1 / sqrt(pivot);
        }
        for (Lanes *row = pivot_row + size; row <= square + size * size; row += size) {
            dot(row, pivot_row, column, known);
            EACH_LANE row[column][lane] = (row[column][lane] - known[lane]) * pivot_row[column][lane];
        }
        /* One logarithm serves several pivots, but no more than can be multiplied without overflow. */
        if (column % 8 == 7 || column == size - 1) {
            EACH_LANE log_determinant[lane] += lane_log(product[lane]), product[lane] = 1;
        }
    }
}

/* Writes the transpose U of inv(L) into the upper triangle. The gaps' covariance is then U U'. */
INLINE void invert(Lanes *square, ptrdiff_t size) {
    Lanes known;
    FOR(column, size) FOR(row, column) {
        Lanes *of_factor = square + column * size, *of_inverse = square + row * size;
        dot(of_factor + row, of_inverse + row, column - row, known);
        EACH_LANE of_inverse[column][lane] = -known[lane] * of_factor[column][lane];
    }
}

/* `work` has room for 2 * width sets of lanes. */
VECTORISED void condition(
    const Rows *rows, ptrdiff_t encoding, const double *mean, const double *precision, double log_height, Given given,
    Lanes *work
) {
    ptrdiff_t width = rows->width, gaps = rows->gaps, spare = width - 1;
    Lanes *deviations = work, *pull = work + width, *filled = rows->filled + encoding * width;
    Lanes *square = given.factor, *border = square + gaps * gaps, distance, explained, log_determinant;
    FOR(feature, width) EACH_LANE {
        deviations[feature][lane] = (filled[feature][lane] - mean[feature]) * rows->seen[feature][lane];
    }
    multiply(precision, spare, width, deviations, pull);
    EACH_LANE pull[spare][lane] = 0;
    dot(pull, deviations, spare, distance);
    FOR(row, gaps) for (int lane = 0; lane < LANES; lane++) {
        ptrdiff_t feature = rows->missing[row][lane];
        const double *entries = precision + feature * width;
        FOR(column, row) square[row * gaps + column][lane] = entries[rows->missing[column][lane]];
        square[row * gaps + row][lane] = feature == spare ? 1 : entries[feature];
        border[row][lane] = pull[feature][lane];
    }
    factorise(square, gaps, log_determinant);
    invert(square, gaps);
    FOR(gap, gaps) {
        Lanes *of_inverse = square + gap * gaps + gap;
        dot(of_inverse, border + gap, gaps - gap, given.shortfall[gap]);
        dot(of_inverse, of_inverse, gaps - gap, given.variances[gap]);
    }
    dot(border, border, gaps, explained);
    EACH_LANE {
        given.reach[lane] = at_least(distance[lane] - explained[lane], 0) + DEGREES_OF_FREEDOM;
        given.share[lane] =
            log_height - (log_determinant[lane] + rows->freedom[lane] * lane_log(given.reach[lane])) / 2;
    }
}

/* Turns the log densities of one fit's components into responsibilities, and adds the log of their sum. */
VECTORISED void weigh(const Given *components, ptrdiff_t count, Lanes log_likelihood) {
    Lanes greatest, total = {0};
    EACH_LANE greatest[lane] = -INFINITY;
    FOR(index, count) EACH_LANE greatest[lane] = at_least(components[index].share[lane], greatest[lane]);
    FOR(index, count) {
        double *share = components[index].share;
        EACH_LANE {
            share[lane] = lane_exp(at_least(share[lane] - greatest[lane], LEAST_LOG_RESPONSIBILITY));
            total[lane] += share[lane];
        }
    }
    FOR(index, count) EACH_LANE components[index].share[lane] /= total[lane];
    EACH_LANE log_likelihood[lane] += greatest[lane] + lane_log(total[lane]);
}

/* Adds one component's part of the gaps' first two moments, [gaps] each, and of the surprise. */
VECTORISED void add_moments(
    const Rows *rows, Given given, const double *mean, const Lanes *lows, const Lanes *highs, double weight,
    Lanes *sums, Lanes *squares, Lanes surprise
) {
    Lanes share, stretch, centre;
    EACH_LANE {
        share[lane] = weight * given.share[lane];
        stretch[lane] = given.reach[lane] / (rows->freedom[lane] - 2);
        surprise[lane] += share[lane] * stretch[lane];
    }
    FOR(gap, rows->gaps) {
        EACH_LANE centre[lane] = mean[rows->missing[gap][lane]];
        EACH_LANE {
            double expected = within(centre[lane] - given.shortfall[gap][lane], lows[gap][lane], highs[gap][lane]);
            sums[gap][lane] += share[lane] * expected;
            squares[gap][lane] += share[lane] * (expected * expected + stretch[lane] * given.variances[gap][lane]);
        }
    }
}

/* Writes the first `count` rows' completed deviations, [rows, width], each times the root of its weight, so that one
 * matrix product gives their scatter. Adds the gaps' covariances to the upper triangle of `unseen`, [width, width]. */
VECTORISED double add_statistics(
    const Rows *rows, int count, ptrdiff_t encoding, Given given, const double *mean, double *weighted, double *unseen
) {
    ptrdiff_t width = rows->width, gaps = rows->gaps;
    Lanes root, covariance, *filled = rows->filled + encoding * width;
    double total = 0;
    EACH_LANE root[lane] = sqrt(given.share[lane] * rows->freedom[lane] / given.reach[lane]);
    FOR(lane, count) {
        double *own = weighted + lane * width;
        FOR(feature, width) own[feature] = root[lane] * (filled[feature][lane] - mean[feature]);
        FOR(gap, gaps) own[rows->missing[gap][lane]] = -root[lane] * given.shortfall[gap][lane];
        own[width - 1] = root[lane];
        total += given.share[lane];
    }
    FOR(row, gaps) for (ptrdiff_t column = row; column < gaps; column++) {
        dot(given.factor + row * gaps + column, given.factor + column * gaps + column, gaps - column, covariance);
        FOR(lane, count) {
            unseen[rows->missing[row][lane] * width + rows->missing[column][lane]] +=
                given.share[lane] * covariance[lane];
        }
    }
    return total;
}
