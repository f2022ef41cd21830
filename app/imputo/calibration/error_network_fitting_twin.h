/* One copy of the error network on CELLS cells: its loss, and the gradient. The layers work in float32 with their units
 * in the lanes, and the likelihood in float64 with the cells in the lanes. */
#include "imputo/numerics/lanes.h"

#define CELLS 64
#define HIDDEN 32
#define COMPONENTS 3
#define OUTPUTS (3 * COMPONENTS + 2)
#define ENTRIES (HIDDEN + LANES) /* the first layer's units, and then the outputs padded to the lanes */
#define STRIP 8

static double TAIL_START, LARGEST_ACTIVATION, LOGIT_RANGE[2], LOG_WIDTH_RANGE[2], LOG_SCALE_RANGE[2];

typedef struct {
    float *by_feature; /* [features, ENTRIES], and the features are padded to whole strips */
    float second[HIDDEN][HIDDEN], last[HIDDEN][LANES];
} Layers;

typedef struct {
    float *features;
    float entry[CELLS][ENTRIES]; /* It comes as the column's part and the bias, and leaves as their gradient. */
    double has_dominant[CELLS], dominant[CELLS], ends[2][CELLS];
    double share[CELLS]; /* of the mean loss, which is zero for padding */
} Cells;

/* product += left @ right. The left has whole strips of rows, and the right whole lanes of columns. */
INLINE void add_product(
    const float *left, ptrdiff_t row_step, ptrdiff_t inner_step, const float *right, ptrdiff_t right_step,
    float *product,
    ptrdiff_t product_step, ptrdiff_t rows, ptrdiff_t inner, ptrdiff_t columns
) {
    for (ptrdiff_t row = 0; row < rows; row += STRIP)
        for (ptrdiff_t column = 0; column < columns; column += LANES) {
            float sums[STRIP][LANES] = {0};
            FOR(at, inner) {
#pragma GCC unroll 8
                FOR(own, STRIP) EACH_LANE {
                    sums[own][lane] +=
                        left[(row + own) * row_step + at * inner_step] * right[at * right_step + column + lane];
                }
            }
            FOR(own, STRIP) EACH_LANE product[(row + own) * product_step + column + lane] += sums[own][lane];
        }
}

INLINE void activate(float *units) {
    float largest = LARGEST_ACTIVATION;
#pragma omp simd
    FOR(unit, HIDDEN) units[unit] = units[unit] < 0 ? 0 : units[unit] > largest ? largest : units[unit];
}

/* Gives the loss of LANES cells from `first` on, and replaces their outputs with the gradient by them. */
INLINE double likelihood(Cells *cells, ptrdiff_t first) {
    Lanes outputs[OUTPUTS], weights[COMPONENTS + 1], shares[COMPONENTS + 1], squeezed[2], by_squeezed[2];
    Lanes by_location[COMPONENTS], by_log_width[COMPONENTS], by_log_scale[COMPONENTS], total = {0}, chance = {0};
    Lanes *locations = outputs + COMPONENTS + 1, *log_widths = locations + COMPONENTS;
    double *log_scale = outputs[OUTPUTS - 1], *share = cells->share + first, loss = 0;
    FOR(lane, LANES) FOR(output, OUTPUTS) outputs[output][lane] = cells->entry[first + lane][HIDDEN + output];
    FOR(at, COMPONENTS + 1) EACH_LANE
        weights[at][lane] = lane_exp(within(outputs[at][lane], LOGIT_RANGE[0], LOGIT_RANGE[1]));
    EACH_LANE weights[COMPONENTS][lane] *= cells->has_dominant[first + lane];
    FOR(at, COMPONENTS + 1) EACH_LANE total[lane] += weights[at][lane];
    FOR(at, COMPONENTS + 1) EACH_LANE weights[at][lane] /= total[lane];
    FOR(end, 2) EACH_LANE {
        double shrink = lane_exp(-within(log_scale[lane], LOG_SCALE_RANGE[0], LOG_SCALE_RANGE[1]));
        double relative = cells->ends[end][first + lane] * shrink / TAIL_START;
        squeezed[end][lane] = TAIL_START * lane_asinh(relative);
        by_squeezed[end][lane] = TAIL_START * relative / sqrt(1 + relative * relative);
    }
    FOR(at, COMPONENTS) EACH_LANE {
        double steepness = lane_exp(-within(log_widths[at][lane], LOG_WIDTH_RANGE[0], LOG_WIDTH_RANGE[1]));
        double low = (squeezed[0][lane] - locations[at][lane]) * steepness;
        double high = (squeezed[1][lane] - locations[at][lane]) * steepness;
        double above_low = lane_sigmoid(-within(low, -80, 80)), below_high = lane_sigmoid(within(high, -80, 80));
        double between = -lane_expm1(within(low - high, -80, -1e-6));
        double by_low = 1 / between - above_low, by_high = below_high - 1 / between;
        shares[at][lane] = weights[at][lane] * above_low * below_high * between;
        by_location[at][lane] = -(by_low + by_high) * steepness;
        by_log_width[at][lane] = -(by_low * low + by_high * high);
        by_log_scale[at][lane] = -(by_low * by_squeezed[0][lane] + by_high * by_squeezed[1][lane]) * steepness;
    }
    EACH_LANE {
        double dominant = cells->dominant[first + lane];
        int holds = (cells->ends[0][first + lane] <= dominant) & (dominant <= cells->ends[1][first + lane]);
        shares[COMPONENTS][lane] = holds ? weights[COMPONENTS][lane] : 0;
    }
    FOR(at, COMPONENTS + 1) EACH_LANE chance[lane] += shares[at][lane];
    FOR(at, COMPONENTS + 1) EACH_LANE {
        shares[at][lane] /= chance[lane] + 1e-300;
        outputs[at][lane] = weights[at][lane] - shares[at][lane];
    }
    EACH_LANE total[lane] = 0;
    FOR(at, COMPONENTS) EACH_LANE {
        double log_width = log_widths[at][lane];
        int is_free = log_width == within(log_width, LOG_WIDTH_RANGE[0], LOG_WIDTH_RANGE[1]);
        locations[at][lane] = shares[at][lane] * by_location[at][lane];
        log_widths[at][lane] = is_free ? shares[at][lane] * by_log_width[at][lane] : 0;
        total[lane] += shares[at][lane] * by_log_scale[at][lane];
    }
    EACH_LANE {
        log_scale[lane] =
            log_scale[lane] == within(log_scale[lane], LOG_SCALE_RANGE[0], LOG_SCALE_RANGE[1]) ? total[lane] : 0;
        total[lane] = -lane_log(chance[lane] + 1e-300);
    }
    FOR(lane, LANES) {
        loss += share[lane] * total[lane];
        FOR(output, OUTPUTS) cells->entry[first + lane][HIDDEN + output] = share[lane] * outputs[output][lane];
    }
    return loss;
}

/* Gives the cells' part of the mean loss, and adds its gradient to `slopes` unless that is null. `backwards` holds the
 * transposes of the second and the last layer, one below the other. */
VECTORISED double learn(const Layers *layers, const float *backwards, ptrdiff_t width, Cells *cells, Layers *slopes) {
    float second[CELLS][HIDDEN] = {0}, by_second[CELLS][HIDDEN] = {0}, by_first[CELLS][HIDDEN] = {0};
    float *first = cells->entry[0], *outputs = first + HIDDEN;
    double loss = 0;
    add_product(cells->features, width, 1, layers->by_feature, ENTRIES, first, ENTRIES, CELLS, width, ENTRIES);
    FOR(cell, CELLS) activate(cells->entry[cell]);
    add_product(first, ENTRIES, 1, layers->second[0], HIDDEN, second[0], HIDDEN, CELLS, HIDDEN, HIDDEN);
    FOR(cell, CELLS) activate(second[cell]);
    add_product(second[0], HIDDEN, 1, layers->last[0], LANES, outputs, ENTRIES, CELLS, HIDDEN, LANES);
    for (ptrdiff_t cell = 0; cell < CELLS; cell += LANES) loss += likelihood(cells, cell);
    if (!slopes) return loss;
    add_product(second[0], 1, HIDDEN, outputs, ENTRIES, slopes->last[0], LANES, HIDDEN, CELLS, LANES);
    add_product(outputs, ENTRIES, 1, backwards + HIDDEN * HIDDEN, HIDDEN, by_second[0], HIDDEN, CELLS, OUTPUTS, HIDDEN);
    FOR(cell, CELLS) FOR(unit, HIDDEN) by_second[cell][unit] = second[cell][unit] > 0 ? by_second[cell][unit] : 0;
    add_product(first, 1, ENTRIES, by_second[0], HIDDEN, slopes->second[0], HIDDEN, HIDDEN, CELLS, HIDDEN);
    add_product(by_second[0], HIDDEN, 1, backwards, HIDDEN, by_first[0], HIDDEN, CELLS, HIDDEN, HIDDEN);
    FOR(cell, CELLS) FOR(unit, HIDDEN)
        cells->entry[cell][unit] = cells->entry[cell][unit] > 0 ? by_first[cell][unit] : 0;
    add_product(cells->features, 1, width, first, ENTRIES, slopes->by_feature, ENTRIES, width, CELLS, ENTRIES);
    return loss;
}
