/* Takes a block of rows through boosted trees. A split's children come after it, so one pass over a tree's splits
 * brings every row to its leaf, with no branch and no look-up that depends on the row. */
#include "imputo/numerics/lanes.h"

#define WALKERS 32 /* Inputs and nodes are half as long as doubles. */
#define EACH_WALKER _Pragma("omp simd") for (int walker = 0; walker < WALKERS; walker++)

typedef float Inputs[WALKERS];
typedef double Sums[WALKERS];

/* A number passes if sign * value <= limit, which a gap never does. A category passes if its bit is set. */
typedef struct {
    float sign, limit;
    int32_t input, set, passed, failed;
} Split;

INLINE void split_numbers(Split split, const Inputs values, int32_t *children) {
    EACH_WALKER children[walker] = split.sign * values[walker] <= split.limit ? split.passed : split.failed;
}

INLINE void split_categories(
    Split split, const uint32_t *set, ptrdiff_t words, const Inputs values, int32_t *children
) {
    int32_t codes[WALKERS];
    EACH_WALKER {
        float value = values[walker];
        codes[walker] = (int32_t)((value >= 0) & (value < 32.0f * words) ? value : -1.0f);
        children[walker] = split.failed;
    }
    for (int32_t word = 0; word < words; word++) {
        uint32_t bits = set[word];
        EACH_WALKER {
            uint32_t is_in_set = (codes[walker] >> 5 == word) & (bits >> (codes[walker] & 31));
            children[walker] = is_in_set ? split.passed : children[walker];
        }
    }
}

/* Tree t has the splits from starts[t] up to starts[t + 1], and adds to sums[t % outputs]. */
VECTORISED void walk(
    const Inputs *rows, const int32_t *roots, const int32_t *starts, ptrdiff_t trees, const Split *splits,
    const uint32_t *set_bits, ptrdiff_t words, const double *leaves, ptrdiff_t outputs, Sums *sums
) {
    FOR(tree, trees) {
        int32_t nodes[WALKERS];
        EACH_WALKER nodes[walker] = roots[tree];
        for (int32_t at = starts[tree]; at < starts[tree + 1]; at++) {
            Split split = splits[at];
            int32_t children[WALKERS];
            if (split.set < 0) {
                split_numbers(split, rows[split.input], children);
            } else {
                split_categories(split, set_bits + split.set * words, words, rows[split.input], children);
            }
            EACH_WALKER nodes[walker] = nodes[walker] == at ? children[walker] : nodes[walker];
        }
        double *own = sums[tree % outputs];
        EACH_WALKER own[walker] += leaves[~nodes[walker]];
    }
}
