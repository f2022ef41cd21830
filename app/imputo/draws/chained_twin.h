/* The chained sampler on one row, with one draw in each lane. The records are those of terms.py and regressions.py. */
#include "imputo/draws/noise_twin.h"

typedef struct {
    double power, shift, unit, low, high, low_image, high_image, mean, deviation;
} Transform;

typedef struct {
    ptrdiff_t start, terms, indicators, knot_count, rank_count;
    const Transform *transform;
    const double *knots, *projection, *ranks;
    double low, high, slant, sharpness;
} Basis;

typedef struct {
    ptrdiff_t term_count, strongest_count, products, predictors, curves;
    const ptrdiff_t *terms, *strongest, *factors, *lines, *places;
    const double *factor_ranges, *edges, *ends, *slopes;
} Design;

/* Any chain of classes comes first. A number or ordered levels then stand for its last class, or for the whole. */
typedef struct {
    ptrdiff_t class_count, level_count, knot_count;
    const double *classes, *levels, *noise_shape;
    const Transform *transform;
    double low, high, least_mean, greatest_mean, growth, most_growth;
} Regression;

typedef struct {
    Basis basis;
    Design design;
    Regression regression;
    ptrdiff_t first_parameter, parameter_count;
    const double *means;
    const float *deviations; /* [samples, parameters] */
} Column;

INLINE void forward(const Transform *t, const Lanes values, Lanes standard) {
    EACH_LANE standard[lane] = (values[lane] + t->shift) / t->unit;
    if (t->power == 1) EACH_LANE standard[lane] -= 1;
    else EACH_LANE {
        double inside = within(standard[lane], t->low, t->high), grown = lane_expm1(t->power * lane_log(inside));
        standard[lane] = grown / t->power + (standard[lane] - inside) * (grown + 1) / inside;
    }
    EACH_LANE standard[lane] = (standard[lane] - t->mean) / t->deviation;
}

INLINE void inverse(const Transform *t, Lanes values) {
    EACH_LANE values[lane] = values[lane] * t->deviation + t->mean;
    if (t->power == 1) EACH_LANE values[lane] += 1;
    else EACH_LANE {
        double inside = within(values[lane], t->low_image, t->high_image);
        double grown = at_least(inside * t->power, -1 + 1e-16);
        values[lane] = lane_exp(lane_log1p(grown) / t->power) * (1 + (values[lane] - inside) / (grown + 1));
    }
    EACH_LANE values[lane] = values[lane] * t->unit - t->shift;
}

INLINE void set_terms(const Basis *basis, const Lanes values, Lanes *table, Lanes *plain) {
    Lanes held, standard;
    EACH_LANE held[lane] = values[lane], plain[0][lane] = 1;
    if (basis->ranks)
        FOR(lane, LANES) held[lane] = basis->ranks[(ptrdiff_t)fmin(fmax(held[lane], 0), basis->rank_count - 1)];
    if (basis->transform) {
        EACH_LANE held[lane] = within(held[lane], basis->low, basis->high);
        forward(basis->transform, held, standard);
        EACH_LANE {
            plain[1][lane] = standard[lane] - basis->knots[basis->knot_count / 2];
            plain[2][lane] = (held[lane] - basis->low) * basis->slant;
            plain[3][lane] = plain[1][lane] * plain[1][lane];
        }
        FOR(knot, basis->knot_count) EACH_LANE {
            double apart = standard[lane] - basis->knots[knot];
            plain[4 + knot][lane] = lane_exp(-within(basis->sharpness * (apart * apart), 0, 30));
        }
    } else
        for (ptrdiff_t level = 1; level < basis->indicators; level++)
            EACH_LANE plain[level][lane] = at_most(held[lane], basis->indicators - 1) == level;
    ptrdiff_t width = basis->transform ? 4 + basis->knot_count : basis->indicators;
    multiply(basis->projection, basis->terms, width, plain, table + basis->start);
}

/* `terms` has room for the design, and after that for its strongest terms. */
INLINE void set_design(const Design *design, const Lanes *table, Lanes *terms) {
    Lanes *products = terms + design->term_count, *held = products + design->products;
    FOR(term, design->term_count) EACH_LANE terms[term][lane] = table[design->terms[term]][lane];
    FOR(predictor, design->predictors) FOR(side, 2) {
        ptrdiff_t at = side * design->predictors + predictor;
        Lanes beyond;
        double sign = side ? 1 : -1;
        int64_t any = 0;
        EACH_LANE beyond[lane] = table[design->lines[predictor]][lane] - design->edges[at];
#pragma omp simd reduction(| : any)
        FOR(lane, LANES) any |= sign * beyond[lane] > 0;
        if (any) FOR(curve, design->curves) {
            double *term = terms[design->places[predictor * design->curves + curve]];
            double end = design->ends[at * design->curves + curve], slope = design->slopes[at * design->curves + curve];
            EACH_LANE term[lane] = sign * beyond[lane] > 0 ? end + slope * beyond[lane] : term[lane];
        }
    }
    const double *low = design->factor_ranges, *high = low + design->strongest_count;
    const double *mean = high + design->strongest_count;
    FOR(at, design->strongest_count) EACH_LANE
        held[at][lane] = within(terms[design->strongest[at]][lane], low[at], high[at]) - mean[at];
    FOR(at, design->products) EACH_LANE {
        products[at][lane] = held[design->factors[at]][lane] * held[design->factors[design->products + at]][lane];
    }
}

INLINE void draw_number(const Regression *own, const Lanes mean, const Lanes *noise, const Lanes uniform, Lanes drawn) {
    const double *scores = own->noise_shape, *residuals = scores + own->knot_count;
    Lanes score;
    int64_t knot[LANES] = {0};
    EACH_LANE score[lane] = within(normal_score(uniform[lane]), scores[0], scores[own->knot_count - 1]);
    FOR(inner, own->knot_count - 2) EACH_LANE knot[lane] += scores[inner + 1] <= score[lane];
    EACH_LANE {
        int64_t at = knot[lane];
        double slope = (residuals[at + 1] - residuals[at]) / (scores[at + 1] - scores[at]);
        drawn[lane] = residuals[at] + slope * (score[lane] - scores[at]);
    }
    EACH_LANE {
        double held = within(mean[lane], own->least_mean, own->greatest_mean);
        double log_variance = noise[0][lane] + held * (noise[1][lane] + held * noise[2][lane]);
        drawn[lane] = mean[lane] + lane_exp(within(log_variance / 2, -300, 1)) * drawn[lane];
    }
    inverse(own->transform, drawn);
    EACH_LANE drawn[lane] = within(drawn[lane], own->low, own->high);
}

INLINE void draw_level(
    const Regression *own, const Lanes mean, const Lanes *thresholds, const Lanes uniform, Lanes drawn
) {
    Lanes latent, least;
    int64_t passed[LANES] = {0};
    EACH_LANE latent[lane] = mean[lane] - lane_log(uniform[lane] / (1 - uniform[lane])), least[lane] = INFINITY;
    FOR(at, own->level_count - 1) EACH_LANE {
        passed[lane] += latent[lane] > thresholds[at][lane];
        least[lane] = at_most(least[lane], latent[lane] - thresholds[at][lane]);
    }
    EACH_LANE drawn[lane] = own->levels[passed[lane]] + within(floor(own->growth * least[lane]), 0, own->most_growth);
}

INLINE void draw(
    const Regression *own, const Lanes *terms, ptrdiff_t width, const Lanes *parameters, Lanes uniform, Lanes drawn
) {
    Lanes sum, rest;
    EACH_LANE drawn[lane] = NAN;
    if (own->classes) {
        Lanes later;
        int64_t chosen[LANES] = {0};
        EACH_LANE later[lane] = 1;
        for (ptrdiff_t step = 1; step < own->class_count; step++, parameters += width) {
            dot(terms, parameters, width, sum);
            EACH_LANE later[lane] *= lane_sigmoid(-sum[lane]), chosen[lane] += later[lane] > uniform[lane];
        }
        EACH_LANE drawn[lane] = own->classes[chosen[lane]];
        EACH_LANE uniform[lane] = within(uniform[lane] / at_least(later[lane], 1e-30), 1e-9, 1 - 1e-9);
        int is_open = 0;
        FOR(lane, LANES) is_open |= isnan(drawn[lane]);
        if (!is_open || !(own->transform || own->levels)) return;
    }
    dot(terms, parameters, width, sum);
    if (own->transform) draw_number(own, sum, parameters + width, uniform, rest);
    else draw_level(own, sum, parameters + width, uniform, rest);
    EACH_LANE drawn[lane] = isnan(drawn[lane]) ? rest[lane] : drawn[lane];
}

/* `mixing` has each draw's share of each of the samples. */
VECTORISED void set_parameters(const Column *column, const Lanes *mixing, ptrdiff_t samples, Lanes *parameters) {
    FOR(at, column->parameter_count) {
        Lanes sum = {0};
        FOR(sample, samples) EACH_LANE
            sum[lane] += column->deviations[sample * column->parameter_count + at] * mixing[sample][lane];
        EACH_LANE parameters[column->first_parameter + at][lane] = column->means[at] + sum[lane];
    }
}

/* Redraws these gaps of the row's `values` in turn. `table` has room for the terms, and `work` for any one column's. */
VECTORISED void redraw(
    const Column *columns, ptrdiff_t width, const ptrdiff_t *gaps, ptrdiff_t gap_count, int sweeps, uint64_t state,
    ptrdiff_t first_draw, const Lanes *parameters, Lanes *values, Lanes *table, Lanes *work
) {
    EACH_LANE table[0][lane] = 1;
    FOR(column, width) set_terms(&columns[column].basis, values[column], table, work);
    FOR(sweep, sweeps) FOR(gap, gap_count) {
        const Column *own = columns + gaps[gap];
        Lanes uniform;
        EACH_LANE uniform[lane] = random_level(state, first_draw + lane, gaps[gap], sweep + 1);
        set_design(&own->design, table, work);
        ptrdiff_t terms = own->design.term_count + own->design.products;
        draw(&own->regression, work, terms, parameters + own->first_parameter, uniform, values[gaps[gap]]);
        set_terms(&own->basis, values[gaps[gap]], table, work);
    }
}
