# cython: boundscheck=False, cdivision=True, infer_types=True, wraparound=False
"""The twin of `Forest.predict`. It is quicker for any number of rows."""

import numpy as np

from imputo.numerics.twins import shaped

from libc.math cimport isnan

cdef struct Split:  # A step then reads one place in memory, and not five.
    double threshold
    int input, set, gaps_go_left
    int children[2]

SPLIT = np.dtype(
    [("threshold", "d"), ("input", "i"), ("set", "i"), ("gaps_go_left", "i"), ("children", "i", 2)], align=True
)


cdef class Twin:
    cdef const int[::1] roots
    cdef const Split[::1] splits
    cdef const double[::1] leaves
    cdef const unsigned int[:, ::1] set_bits
    cdef Py_ssize_t outputs, width

    def __init__(self, forest):
        splits, leaves = len(forest.children), len(forest.leaves)
        self.roots = roots = shaped(forest.roots, len(forest.roots), dtype=np.intc)
        self.splits = table = np.empty(splits, SPLIT)
        table["children"] = children = shaped(forest.children, splits, 2, dtype=np.intc)
        table["input"] = inputs = shaped(forest.inputs, splits, dtype=np.intc)
        table["set"] = sets = shaped(forest.sets, splits, dtype=np.intc)
        table["threshold"], self.leaves = shaped(forest.thresholds, splits), shaped(forest.leaves, leaves)
        table["gaps_go_left"] = shaped(forest.gaps_go_left, splits, dtype=bool)
        self.set_bits = np.ascontiguousarray(forest.set_bits, np.uintc)
        self.outputs, self.width = forest.outputs, int(inputs.max(initial=-1)) + 1
        # The walk checks no bounds, and would not end on a cycle.
        nodes = np.append(roots, children)
        descends = (children < 0) | (children > np.arange(splits)[:, None])
        are_inside = (-leaves <= nodes) & (nodes < splits), inputs >= 0, sets < len(forest.set_bits)
        if not (all(map(np.all, are_inside)) and descends.all() and 0 < self.outputs <= len(roots)):
            raise ValueError("The nodes of a forest do not form trees.")

    cdef inline bint goes_left(self, const Split *split, float value) noexcept nogil:
        if split.set < 0 or isnan(value):
            return (value <= split.threshold) | ((value != value) & split.gaps_go_left)
        if not 0 <= value < 32 * self.set_bits.shape[1]:
            return False
        return self.set_bits[split.set, <Py_ssize_t>value // 32] >> <Py_ssize_t>value % 32 & 1

    cdef void walk(self, const float[:, :] rows, Py_ssize_t row, int *nodes, int *walking) noexcept nogil:
        """Sets each tree's leaf. The trees take their steps in turn, so that their waits for memory overlap."""
        cdef Py_ssize_t count = 0, place, going_on
        cdef int tree
        cdef const Split *split
        for tree in range(self.roots.shape[0]):
            nodes[tree], walking[count] = self.roots[tree], tree
            count += nodes[tree] >= 0
        while count:
            going_on = 0
            for place in range(count):
                tree = walking[going_on] = walking[place]
                split = &self.splits[nodes[tree]]
                nodes[tree] = split.children[1 - self.goes_left(split, rows[row, split.input])]
                going_on += nodes[tree] >= 0
            count = going_on

    def predict(self, const float[:, :] rows):
        if rows.shape[1] < self.width:
            raise ValueError("A forest reads more inputs than the rows have.")
        cdef Py_ssize_t trees = self.roots.shape[0], tree, output, row
        found = np.zeros((rows.shape[0], self.outputs))
        cdef double[:, ::1] sums = found
        cdef int[::1] work = np.empty(2 * trees, np.intc)
        with nogil:
            for row in range(rows.shape[0]):
                self.walk(rows, row, &work[0], &work[trees])
                for output in range(self.outputs):
                    tree = output
                    while tree < trees:
                        sums[row, output] += self.leaves[~work[tree]]
                        tree += self.outputs
        return found
