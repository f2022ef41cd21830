# cython: cdivision=True, wraparound=False
"""`TreeColumn.predict`, from LightGBM's text. Its own `predict` takes longer to start than the trees take to walk."""

import re

import numpy as np

from imputo.methods.auto.space import spread_over_rare

from libc.math cimport isnan

cdef enum:  # the bits of a split's decision_type
    IS_CATEGORICAL = 1
    GAPS_GO_LEFT = 2
    KNOWS_GAPS = 8

cdef packed struct Split:
    double threshold  # for a category, the number of its set
    int split_feature, decision_type, left_child, right_child  # a negative child is ~leaf

SPLIT = np.dtype({
    "names": ["threshold", "split_feature", "decision_type", "left_child", "right_child"],
    "formats": [np.double, np.intc, np.intc, np.intc, np.intc],
})


def _entries(text, key, dtype):
    """Those of all trees in one array, and where each tree's begin and end."""
    lines = re.findall(f"\n{key}=(.*)", text)
    counts = [line.count(" ") + bool(line) for line in lines]
    return np.array(" ".join(lines).split(), dtype), np.cumsum([0, *counts], dtype=np.intp)


cdef class RowTrees:
    cdef const Split[::1] splits
    cdef const double[::1] leaves
    cdef const unsigned int[::1] set_bits
    cdef const int[::1] set_bounds
    cdef const Py_ssize_t[::1] first_splits, first_leaves, first_bits, first_bounds
    cdef Py_ssize_t outputs
    cdef list chosen
    cdef object frequencies

    def __init__(self, fitted):
        text, self.chosen, self.frequencies = fitted.booster_text, fitted.chosen, fitted.frequencies
        self.outputs = int(re.search("\nnum_tree_per_iteration=(.*)", text)[1])
        self.leaves, self.first_leaves = _entries(text, "leaf_value", float)
        self.first_splits = np.asarray(self.first_leaves) - np.arange(len(self.first_leaves))
        self.splits = np.rec.fromarrays([_entries(text, key, SPLIT[key])[0] for key in SPLIT.names], SPLIT)
        # Only the trees that split on a category have these two lines.
        has_sets = _entries(text, "num_cat", int)[0] > 0
        self.set_bits, first_bits = _entries(text, "cat_threshold", np.uintc)
        self.set_bounds, first_bounds = _entries(text, "cat_boundaries", np.intc)
        earlier = has_sets.cumsum() - has_sets
        self.first_bits, self.first_bounds = first_bits[earlier], first_bounds[earlier]

    cdef bint is_in_set(self, Py_ssize_t tree, Py_ssize_t number, Py_ssize_t code) except -1:
        cdef Py_ssize_t bound = self.first_bounds[tree] + number, word = self.set_bounds[bound] + code // 32
        return word < self.set_bounds[bound + 1] and self.set_bits[self.first_bits[tree] + word] >> code % 32 & 1

    cdef double walk(self, Py_ssize_t tree, const float[::1] inputs):
        cdef Py_ssize_t first = self.first_splits[tree], node = 0 if self.first_splits[tree + 1] > first else -1
        cdef const Split *split
        cdef double value
        cdef bint goes_left
        while node >= 0:
            split = &self.splits[first + node]
            value = inputs[split.split_feature]
            if split.decision_type & IS_CATEGORICAL:
                goes_left = not isnan(value) and self.is_in_set(tree, <Py_ssize_t>split.threshold, <Py_ssize_t>value)
            elif isnan(value) and split.decision_type & KNOWS_GAPS:
                goes_left = split.decision_type & GAPS_GO_LEFT
            else:
                goes_left = (0 if isnan(value) else value) <= split.threshold
            node = split.left_child if goes_left else split.right_child
        return self.leaves[self.first_leaves[tree] + ~node]

    def predict(self, list row):
        cdef float[::1] inputs = np.empty(len(self.chosen), np.float32)
        cdef double[::1] sums = np.zeros(self.outputs)
        cdef Py_ssize_t place, tree
        for place in range(inputs.shape[0]):
            inputs[place] = <double>row[self.chosen[place]]
        for tree in range(self.first_leaves.shape[0] - 1):
            sums[tree % self.outputs] += self.walk(tree, inputs)
        if self.frequencies is None:
            return [sums[0]]
        logits = np.array([0, sums[0]]) if self.outputs == 1 else np.asarray(sums)
        odds = np.exp(logits - logits.max())
        return spread_over_rare(odds / odds.sum(), self.frequencies).tolist()
