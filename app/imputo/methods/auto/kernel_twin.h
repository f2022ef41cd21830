/* The Matern kernel's sums, with one training row in each lane. */
#include "imputo/numerics/lanes.h"

/* `queries` is [count, width] and `known` [blocks, width], so extended that their products are squared distances.
 * `coefficients` is [blocks, outputs], `sums` [count, outputs], and `work` has room for `count` sets of lanes. */
VECTORISED void add_similar(
    const double *queries, ptrdiff_t count, ptrdiff_t width, const Lanes *known, const Lanes *coefficients,
    ptrdiff_t blocks, ptrdiff_t outputs, Lanes *sums, Lanes *work
) {
    FOR(block, blocks) {
        multiply(queries, count, width, known + block * width, work);
        /* The roots come first, since the processor overlaps short loops better than one long one. */
        FOR(query, count) EACH_LANE work[query][lane] = sqrt(at_least(work[query][lane], 0));
        FOR(query, count) EACH_LANE work[query][lane] = (1 + work[query][lane]) * lane_exp(-work[query][lane]);
        FOR(query, count) FOR(output, outputs) EACH_LANE {
            sums[query * outputs + output][lane] += work[query][lane] * coefficients[block * outputs + output][lane];
        }
    }
}
