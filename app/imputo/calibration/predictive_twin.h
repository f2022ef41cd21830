/* The error network and `ErrorDistribution`, on one cell in each lane. */
#include "imputo/numerics/lanes.h"

typedef struct {
    double low, high;
} Range;

static Range LOGIT_RANGE, LOG_WIDTH_RANGE, LOG_SCALE_RANGE;
static double TAIL_START, LEAST_CHANCE, NORMAL_WIDTH, LARGEST_SQUEEZED, LARGEST_ACTIVATION;

/* Each layer is [copies, outputs, inputs]. `by_column` is one column's, [copies, units + outputs], with the bias. */
typedef struct {
    ptrdiff_t copies, features, units, outputs;
    const double *by_feature, *by_column, *second, *last;
} Network;

/* Each copy has its weights, point mass, locations, widths and scale, laid out as the network's outputs. */
typedef struct {
    ptrdiff_t count, parts;
    Lanes *copies;
    Lanes scale, mass, dominant; /* The first two are means over the copies. */
} Errors;

INLINE double exp_within(double value, Range range) { return lane_exp(within(value, range.low, range.high)); }
INLINE Lanes *copy_of(const Errors *errors, ptrdiff_t copy) { return errors->copies + copy * (3 * errors->parts + 2); }

/* Finishes the features of `NumberCells`: the first three are compressed, the fourth is a value's rank among the
 * column's `steps`, [2, count], and the sixth is a logarithm. Then all are standardised. */
VECTORISED void finish_features(
    Lanes *features, ptrdiff_t width, const double *steps, ptrdiff_t count, const double *means,
    const double *deviations,
    double limit
) {
    Lanes rank = {0};
    FOR(feature, 3) EACH_LANE features[feature][lane] = lane_asinh(features[feature][lane]);
    FOR(step, count) EACH_LANE rank[lane] += within((features[3][lane] - steps[step]) * steps[count + step], 0, 1);
    EACH_LANE features[3][lane] = rank[lane] / count, features[5][lane] = lane_log(at_most(features[5][lane], 1e300));
    FOR(feature, width) EACH_LANE {
        features[feature][lane] =
            within((features[feature][lane] - means[feature]) / deviations[feature], -limit, limit);
    }
}

/* `work` has room for 2 * units + outputs sets of lanes. */
VECTORISED void run_network(const Network *network, const Lanes *features, Lanes *all_outputs, Lanes *work) {
    ptrdiff_t units = network->units, width = network->outputs, entries = units + width;
    Lanes *entry = work, *second = work + entries;
    FOR(copy, network->copies) {
        Lanes *outputs = all_outputs + copy * width;
        multiply(network->by_feature + copy * entries * network->features, entries, network->features, features, entry);
        FOR(index, entries) EACH_LANE entry[index][lane] += network->by_column[copy * entries + index];
        FOR(unit, units) EACH_LANE entry[unit][lane] = within(entry[unit][lane], 0, LARGEST_ACTIVATION);
        multiply(network->second + copy * units * units, units, units, entry, second);
        FOR(unit, units) EACH_LANE second[unit][lane] = within(second[unit][lane], 0, LARGEST_ACTIVATION);
        multiply(network->last + copy * width * units, width, units, second, outputs);
        FOR(output, width) EACH_LANE outputs[output][lane] += entry[units + output][lane];
    }
}

/* Does what `distribution_from` and `ErrorDistribution.widened` do. The extra scale is `doubt` times the excess. */
VECTORISED void distribute(
    Errors *errors, const Lanes *outputs, double has_dominant, double doubt, const Lanes excess
) {
    ptrdiff_t parts = errors->parts, width = 3 * parts + 2;
    Lanes kept, total, fading;
    EACH_LANE errors->scale[lane] = errors->mass[lane] = 0, fading[lane] = has_dominant * lane_exp(-excess[lane]);
    FOR(copy, errors->count) {
        const Lanes *from = outputs + copy * width;
        Lanes *to = copy_of(errors, copy);
        EACH_LANE {
            double own = exp_within(from[width - 1][lane], LOG_SCALE_RANGE), extra = doubt * excess[lane];
            to[width - 1][lane] = sqrt(own * own + extra * extra);
            kept[lane] = own / to[width - 1][lane];
            total[lane] = to[parts][lane] = exp_within(from[parts][lane], LOGIT_RANGE) * fading[lane];
        }
        FOR(part, parts) EACH_LANE {
            double own = exp_within(from[2 * parts + 1 + part][lane], LOG_WIDTH_RANGE) * kept[lane];
            double added = NORMAL_WIDTH * NORMAL_WIDTH * at_least(1 - kept[lane] * kept[lane], 0);
            total[lane] += to[part][lane] = exp_within(from[part][lane], LOGIT_RANGE);
            to[parts + 1 + part][lane] = from[parts + 1 + part][lane] * kept[lane];
            to[2 * parts + 1 + part][lane] = sqrt(own * own + added);
        }
        FOR(part, parts + 1) EACH_LANE to[part][lane] /= total[lane];
        EACH_LANE {
            errors->scale[lane] += to[width - 1][lane] / errors->count;
            errors->mass[lane] += to[parts][lane] / errors->count;
        }
    }
}

INLINE void squeeze(const Lanes *copy, ptrdiff_t parts, const Lanes error, Lanes squeezed) {
    EACH_LANE squeezed[lane] = TAIL_START * lane_asinh(error[lane] / (TAIL_START * copy[3 * parts + 1][lane]));
}

INLINE double component_below(const Lanes *copy, ptrdiff_t parts, ptrdiff_t part, int lane, double squeezed) {
    return lane_sigmoid((squeezed - copy[parts + 1 + part][lane]) / copy[2 * parts + 1 + part][lane]);
}

/* The distribution function without the point mass. */
VECTORISED void smooth_below(const Errors *errors, const Lanes error, Lanes chance) {
    ptrdiff_t parts = errors->parts;
    Lanes squeezed, total = {0};
    FOR(index, errors->count) {
        const Lanes *copy = copy_of(errors, index);
        squeeze(copy, parts, error, squeezed);
        FOR(part, parts) EACH_LANE {
            total[lane] += copy[part][lane] * component_below(copy, parts, part, lane, squeezed[lane]);
        }
    }
    EACH_LANE chance[lane] = total[lane] / errors->count;
}

/* `edges` and `bounds` are [2]. */
VECTORISED void bounded_mean(
    const Errors *errors, const Lanes *edges, const Lanes *bounds, const double *nodes, ptrdiff_t node_count, Lanes mean
) {
    ptrdiff_t parts = errors->parts;
    Lanes shares, total, squeezed[2], start, span;
    EACH_LANE {
        double dominant = errors->dominant[lane], mass = errors->count * errors->mass[lane];
        shares[lane] = (edges[0][lane] <= dominant) & (dominant <= edges[1][lane]) ? mass : 0;
        total[lane] = shares[lane] * within(dominant, bounds[0][lane], bounds[1][lane]);
    }
    FOR(index, errors->count) {
        const Lanes *copy = copy_of(errors, index);
        FOR(side, 2) squeeze(copy, parts, edges[side], squeezed[side]);
        FOR(part, parts) {
            const double *location = copy[parts + 1 + part], *width = copy[2 * parts + 1 + part];
            EACH_LANE {
                start[lane] = component_below(copy, parts, part, lane, squeezed[0][lane]);
                span[lane] = component_below(copy, parts, part, lane, squeezed[1][lane]) - start[lane];
                shares[lane] += copy[part][lane] * span[lane];
            }
            FOR(node, node_count) EACH_LANE {
                double level = within(start[lane] + nodes[node] * span[lane], LEAST_CHANCE, 1 - LEAST_CHANCE);
                double z = (location[lane] + width[lane] * lane_log(level / (1 - level))) / TAIL_START;
                double stretched = TAIL_START * lane_sinh(within(z, -LARGEST_SQUEEZED, LARGEST_SQUEEZED));
                double point = within(copy[3 * parts + 1][lane] * stretched, bounds[0][lane], bounds[1][lane]);
                total[lane] += copy[part][lane] * span[lane] * point / node_count;
            }
        }
    }
    EACH_LANE mean[lane] = total[lane] / at_least(shares[lane], LEAST_CHANCE);
}

INLINE double logit(double chance, double mass) {
    chance = at_least(chance, LEAST_CHANCE);
    return lane_log(chance / at_least(1 - mass - chance, LEAST_CHANCE));
}

/* A `table` has the logits at all points, or is NULL. */
INLINE void logits_at(
    const Errors *errors, const double *grid, const Lanes *table, const ptrdiff_t *points, Lanes logits
) {
    if (table) {
        FOR(lane, LANES) logits[lane] = table[points[lane]][lane];
        return;
    }
    Lanes error;
    EACH_LANE error[lane] = grid[points[lane]];
    EACH_LANE error[lane] = errors->scale[lane] * lane_sinh(error[lane]);
    smooth_below(errors, error, logits);
    EACH_LANE logits[lane] = logit(logits[lane], errors->mass[lane]);
}

VECTORISED void tabulate(const Errors *errors, const double *grid, ptrdiff_t size, Lanes *table) {
    ptrdiff_t points[LANES];
    FOR(point, size) {
        EACH_LANE points[lane] = point;
        logits_at(errors, grid, NULL, points, table[point]);
    }
}

/* Unlike `ErrorDistribution.quantile`, it bisects the grid. `before_mass` is `smooth_below` at the point mass. */
VECTORISED void quantile(
    const Errors *errors, const Lanes before_mass, const Lanes level, const double *grid, ptrdiff_t size,
    const Lanes *table, Lanes error
) {
    Lanes in_mass, wanted, found, at_low, at_high;
    ptrdiff_t low[LANES], high[LANES], middle[LANES];
    int reaches_an_end = 0;
    EACH_LANE {
        in_mass[lane] = at_least(level[lane] - before_mass[lane], 0);
        wanted[lane] = logit(level[lane] - at_most(in_mass[lane], errors->mass[lane]), errors->mass[lane]);
        low[lane] = 0, high[lane] = size - 1, at_low[lane] = at_high[lane] = 0;
    }
    for (ptrdiff_t left = size - 1; left > 1; left = (left + 1) / 2) {
        EACH_LANE middle[lane] = (low[lane] + high[lane]) >> 1;
        logits_at(errors, grid, table, middle, found);
        FOR(lane, LANES) {
            if (middle[lane] == low[lane]) continue;
            int is_below = found[lane] < wanted[lane];
            (is_below ? low : high)[lane] = middle[lane];
            (is_below ? at_low : at_high)[lane] = found[lane];
        }
    }
    FOR(lane, LANES) {
        middle[lane] = low[lane] ? high[lane] : 0;
        reaches_an_end |= low[lane] == 0 || high[lane] == size - 1;
    }
    if (reaches_an_end) {
        logits_at(errors, grid, table, middle, found);
        FOR(lane, LANES) {
            if (low[lane] == 0) at_low[lane] = found[lane];
            if (high[lane] == size - 1) at_high[lane] = found[lane];
        }
    }
    EACH_LANE {
        double share = within((wanted[lane] - at_low[lane]) / (at_high[lane] - at_low[lane] + 1e-12), 0, 1);
        found[lane] = grid[low[lane]] * (1 - share) + grid[high[lane]] * share;
    }
    EACH_LANE {
        double smooth = errors->scale[lane] * lane_sinh(found[lane]), dominant = errors->dominant[lane];
        error[lane] = (0 < in_mass[lane]) & (in_mass[lane] < errors->mass[lane]) ? dominant : smooth;
    }
}
