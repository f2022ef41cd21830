# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of `Forest.predict`."""

import numpy as np

from imputo.numerics.twins import shaped

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from imputo.numerics.lanes cimport LANES, aligned

cdef extern from "imputo/numerics/forest_twin.h" nogil:
    enum:
        WALKERS
    ctypedef float Inputs[WALKERS]
    ctypedef double Sums[WALKERS]

    ctypedef struct Split:
        float sign, limit
        int32_t input, set, passed, failed

    void walk(
        Inputs *, const int32_t *, const int32_t *, ptrdiff_t, const Split *, const uint32_t *, ptrdiff_t,
        const double *, ptrdiff_t, Sums *,
    )

SPLIT = np.dtype([("sign", "f"), ("limit", "f"), ("input", "i"), ("set", "i"), ("passed", "i"), ("failed", "i")])


def _limits(thresholds, gaps_go_left):
    """Where gaps go left, a split asks whether a number reaches the next float32 above its threshold."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        return np.where(gaps_go_left, -np.nextafter(below, np.float32(np.inf)), below)


cdef class Twin:
    cdef const int32_t[::1] roots, starts
    cdef const Split[::1] splits
    cdef const double[::1] leaves
    cdef const uint32_t[:, ::1] set_bits
    cdef Py_ssize_t outputs, width

    def __init__(self, forest):
        splits, leaves = len(forest.children), len(forest.leaves)
        self.roots = roots = shaped(forest.roots, len(forest.roots), dtype=np.int32)
        # A tree's splits begin at its root, and a tree that is one leaf has none.
        starts = np.minimum.accumulate(np.append(np.where(roots < 0, splits, roots), splits)[::-1])[::-1]
        children, table = shaped(forest.children, splits, 2, dtype=np.int32), np.empty(splits, SPLIT)
        table["input"] = inputs = shaped(forest.inputs, splits, dtype=np.int32)
        table["set"] = sets = shaped(forest.sets, splits, dtype=np.int32)
        is_turned = shaped(forest.gaps_go_left, splits, dtype=bool) & (sets < 0)
        table["sign"], table["limit"] = 1 - 2 * is_turned, _limits(shaped(forest.thresholds, splits), is_turned)
        table["passed"], table["failed"] = np.where(is_turned, children.T[::-1], children.T)
        self.splits, self.starts, self.leaves = table, starts.astype(np.int32), shaped(forest.leaves, leaves)
        self.set_bits = np.ascontiguousarray(forest.set_bits, np.uint32)
        self.outputs, self.width = forest.outputs, int(inputs.max(initial=-1)) + 1
        # The walk checks no bounds, so every row must end at a leaf.
        places = np.arange(splits)[:, None]
        ends = starts[starts.searchsorted(places, side="right").clip(max=len(roots))]
        descends = (children < 0) | ((places < children) & (children < ends))
        are_inside = np.append(roots, children) >= -leaves, roots < starts[1:], inputs >= 0, sets < len(forest.set_bits)
        if not (all(map(np.all, are_inside)) and descends.all() and 0 < self.outputs <= len(roots)):
            raise ValueError("The nodes of a forest do not form trees.")

    def predict(self, const float[:, :] rows):
        if rows.shape[1] < self.width:
            raise ValueError("A forest reads more inputs than the rows have.")
        cdef Py_ssize_t first = 0, count, walker, place
        found = np.empty((rows.shape[0], self.outputs))
        cdef double[:, ::1] totals = found
        cdef double[::1] room = np.zeros(LANES + WALKERS * (self.outputs + self.width))
        cdef Sums *sums = <Sums *>aligned(&room[0])
        cdef Inputs *inputs = <Inputs *>(sums + self.outputs)
        with nogil:
            while first < rows.shape[0]:
                count = min(<Py_ssize_t>WALKERS, rows.shape[0] - first)
                for walker in range(count):
                    for place in range(self.width):
                        inputs[place][walker] = rows[first + walker, place]
                memset(sums, 0, self.outputs * sizeof(Sums))
                walk(
                    inputs, &self.roots[0], &self.starts[0], self.roots.shape[0], &self.splits[0], &self.set_bits[0, 0],
                    self.set_bits.shape[1], &self.leaves[0], self.outputs, sums,
                )
                for walker in range(count):
                    for place in range(self.outputs):
                        totals[first + walker, place] = sums[place][walker]
                first += count
        return found
