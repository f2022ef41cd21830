/* Inner products of a design's terms in float32. At these sizes BLAS spends most of its time on copying. */
#include "imputo/numerics/lanes.h"

#define BLOCKS_AT_ONCE 64 /* Longer sums would leave the cache, and gather more rounding. */
#define TILE 4
typedef float Singles[LANES];
typedef Singles Line[BLOCKS_AT_ONCE + 1]; /* Lines that lie a power of two apart would compete for the cache. */

INLINE float total_of(const Singles lanes) {
    float quarters[4];
#pragma omp simd
    for (int at = 0; at < 4; at++) quarters[at] = (lanes[at] + lanes[at + 4]) + (lanes[at + 8] + lanes[at + 12]);
    return (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
}

/* Adds the products of TILE lines with TILE others. The sums stay in registers. */
INLINE void add_tile(const Line *left, const Line *right, ptrdiff_t blocks, double *gram, ptrdiff_t width) {
    Singles sums[TILE][TILE] = {0};
    FOR(block, blocks) {
#pragma GCC unroll 4
        FOR(i, TILE)
#pragma GCC unroll 4
            FOR(j, TILE) EACH_LANE sums[i][j][lane] += left[i][block][lane] * right[j][block][lane];
    }
    FOR(i, TILE) FOR(j, TILE) gram[i * width + j] += total_of(sums[i][j]);
}

/* Adds to the lower triangle of `gram`, [width, width]. The width is the number of terms, padded to whole tiles, and
 * `work` has as many lines. The design's terms lie `stride` apart. */
VECTORISED void add_gram(
    const float *design, ptrdiff_t terms, ptrdiff_t rows, ptrdiff_t stride, const float *roots, double *gram,
    ptrdiff_t width, Line *work
) {
    memset(work + terms, 0, (width - terms) * sizeof(Line));
    for (ptrdiff_t start = 0; start < rows; start += BLOCKS_AT_ONCE * LANES) {
        ptrdiff_t count = rows - start < BLOCKS_AT_ONCE * LANES ? rows - start : BLOCKS_AT_ONCE * LANES;
        ptrdiff_t blocks = (count + LANES - 1) / LANES;
        FOR(term, terms) {
            float *line = (float *)(work + term);
            memset(work[term][blocks - 1], 0, sizeof(Singles));
            FOR(row, count) line[row] = design[term * stride + start + row] * roots[start + row];
        }
        for (ptrdiff_t left = 0; left < width; left += TILE)
            for (ptrdiff_t right = 0; right <= left; right += TILE)
                add_tile(work + left, work + right, blocks, gram + left * width + right, width);
    }
}
