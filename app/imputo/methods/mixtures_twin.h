/* A `PowerTransform` and the quadrature back through it, on one cell in each lane. */
#include "imputo/numerics/lanes.h"

typedef struct {
    double power, shift, unit, low, high, low_image, high_image, centre, deviation;
} Transform;

INLINE int is_straight(const Transform *own) { return own->low == 1 && own->high == 1; }

VECTORISED void forward(Transform own, const Lanes cells, double limit, Lanes scores) {
    if (is_straight(&own)) {
        EACH_LANE scores[lane] = (cells[lane] + own.shift) / own.unit - 1;
    } else {
        EACH_LANE {
            double positive = (cells[lane] + own.shift) / own.unit, inside = within(positive, own.low, own.high);
            double grown = lane_expm1(own.power * lane_log(inside));
            scores[lane] = grown / own.power + (positive - inside) * (grown + 1) / inside;
        }
    }
    EACH_LANE scores[lane] = within((scores[lane] - own.centre) / own.deviation, -limit, limit);
}

INLINE void inverse(const Transform *own, Lanes values) {
    EACH_LANE values[lane] = values[lane] * own->deviation + own->centre;
    if (is_straight(own)) {
        EACH_LANE values[lane] = (1 + values[lane]) * own->unit - own->shift;
        return;
    }
    double root = 1 / own->power;
    EACH_LANE {
        double inside = within(values[lane], own->low_image, own->high_image);
        double grown = at_least(inside * own->power, -1 + 1e-16), positive = lane_exp(lane_log1p(grown) * root);
        values[lane] = positive * (1 + (values[lane] - inside) / (grown + 1)) * own->unit - own->shift;
    }
}

/* Replaces the moments of normal scores by those of the values. `points` has room for one set of lanes a node. */
VECTORISED void take_back(
    Transform own, const double *nodes, const double *weights, ptrdiff_t count, Lanes means, Lanes variances,
    Lanes *points
) {
    EACH_LANE variances[lane] = sqrt(variances[lane]);
    FOR(node, count) {
        EACH_LANE points[node][lane] = means[lane] + variances[lane] * nodes[node];
        inverse(&own, points[node]);
    }
    multiply(weights, 1, count, points, (Lanes *)means);
    FOR(node, count) EACH_LANE {
        points[node][lane] = (points[node][lane] - means[lane]) * (points[node][lane] - means[lane]);
    }
    multiply(weights, 1, count, points, (Lanes *)variances);
}
