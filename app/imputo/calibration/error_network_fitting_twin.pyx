# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of `Lessons.losses`."""

import numpy as np

from imputo.calibration import error_distribution, error_network
from imputo.numerics.twins import shaped

from cython cimport view
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from imputo.numerics.lanes cimport LANES

cdef extern from "imputo/calibration/error_network_fitting_twin.h" nogil:
    enum:
        CELLS, HIDDEN, OUTPUTS, ENTRIES, STRIP
    double TAIL_START, LARGEST_ACTIVATION
    double LOGIT_RANGE[2]
    double LOG_WIDTH_RANGE[2]
    double LOG_SCALE_RANGE[2]

    ctypedef struct Layers:
        float *by_feature
        float second[HIDDEN][HIDDEN]
        float last[HIDDEN][LANES]

    ctypedef struct Cells:
        float *features
        float entry[CELLS][ENTRIES]
        double has_dominant[CELLS]
        double dominant[CELLS]
        double ends[2][CELLS]
        double share[CELLS]

    double learn(const Layers *, const float *, ptrdiff_t, Cells *, Layers *)

TAIL_START, LARGEST_ACTIVATION = error_distribution.TAIL_START, error_network.LARGEST_ACTIVATION
for end in range(2):
    LOGIT_RANGE[end] = error_network.LOGIT_RANGE[end]
    LOG_WIDTH_RANGE[end], LOG_SCALE_RANGE[end] = error_network.LOG_WIDTH_RANGE[end], error_network.LOG_SCALE_RANGE[end]


cdef class Weights:
    """A network's own arrays, and one copy's layers as the kernel reads them."""

    cdef float[:, :, ::view.contiguous] by_feature, by_column, second, last, bias
    cdef float[:, ::1] padded
    cdef Layers layers

    def __init__(self, network, copies, features, columns, width):
        both = HIDDEN + OUTPUTS
        shapes = (features, both), (columns, both), (HIDDEN, HIDDEN), (HIDDEN, OUTPUTS), (1, OUTPUTS)
        arrays = network.by_feature, network.by_column, network.second, network.last, network.bias
        if [array.shape for array in arrays] != [(copies, *shape) for shape in shapes]:
            raise ValueError("The error network does not have the shape that its twin was compiled for.")
        self.by_feature, self.by_column, self.second, self.last, self.bias = arrays
        self.padded = np.zeros((width, ENTRIES), np.float32)
        self.layers.by_feature = &self.padded[0, 0]

    cdef void load(self, Py_ssize_t copy) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(self.by_feature.shape[1]):
            memcpy(&self.padded[at, 0], &self.by_feature[copy, at, 0], (HIDDEN + OUTPUTS) * sizeof(float))
        for at in range(HIDDEN):
            memcpy(self.layers.second[at], &self.second[copy, at, 0], HIDDEN * sizeof(float))
            memcpy(self.layers.last[at], &self.last[copy, at, 0], OUTPUTS * sizeof(float))

    cdef void store(self, Py_ssize_t copy) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(self.by_feature.shape[1]):
            memcpy(&self.by_feature[copy, at, 0], &self.padded[at, 0], (HIDDEN + OUTPUTS) * sizeof(float))
        for at in range(HIDDEN):
            memcpy(&self.second[copy, at, 0], self.layers.second[at], HIDDEN * sizeof(float))
            memcpy(&self.last[copy, at, 0], self.layers.last[at], OUTPUTS * sizeof(float))


cdef class Twin:
    cdef const float[:, ::1] features
    cdef const Py_ssize_t[::1] columns
    cdef const double[:, ::1] errors  # for each cell: whether it has a point mass, where that lies, and the two ends
    cdef Py_ssize_t given, column_count

    def __init__(self, lessons):
        count, self.given = lessons.features.shape
        padding = (0, 0), (0, -lessons.features.shape[1] % STRIP)
        self.features = np.pad(shaped(lessons.features, count, self.given, dtype=np.float32), padding)
        self.columns, self.column_count = shaped(lessons.columns, count, dtype=np.intp), lessons.columns.max() + 1
        self.errors = shaped(np.column_stack([lessons.has_dominant, lessons.dominant, *lessons.ends]), count, 4)

    cdef void gather(
        self, Cells *cells, Py_ssize_t place, Py_ssize_t cell, Weights weights, Py_ssize_t copy
    ) noexcept nogil:
        cdef Py_ssize_t width = self.features.shape[1], output
        memcpy(cells.features + place * width, &self.features[cell, 0], width * sizeof(float))
        memcpy(cells.entry[place], &weights.by_column[copy, self.columns[cell], 0], (HIDDEN + OUTPUTS) * sizeof(float))
        for output in range(OUTPUTS):
            cells.entry[place][HIDDEN + output] += weights.bias[copy, 0, output]
        cells.has_dominant[place], cells.dominant[place] = self.errors[cell, 0], self.errors[cell, 1]
        cells.ends[0][place], cells.ends[1][place] = self.errors[cell, 2], self.errors[cell, 3]

    def losses(self, network, const Py_ssize_t[:, :] at, gradient):
        cdef Py_ssize_t copies = at.shape[0], count = at.shape[1], width = self.features.shape[1]
        cdef Py_ssize_t copy, block, first, place, unit, other
        sizes = copies, self.given, max(self.column_count, network.by_column.shape[1]), width
        cdef Weights weights = Weights(network, *sizes), slopes = Weights(gradient or network, *sizes)
        cdef bint learns = gradient is not None
        found = np.zeros(copies)
        cdef double[::1] losses = found
        cdef float[::1] features = np.empty(CELLS * width, np.float32)
        cdef float backwards[HIDDEN + OUTPUTS][HIDDEN]
        cdef float *total
        cdef Cells cells
        memset(&cells, 0, sizeof(cells))
        cells.features = &features[0]
        if learns:
            for layer in vars(gradient).values():
                layer[:] = 0
        with nogil:
            for copy in range(copies):
                weights.load(copy)
                slopes.load(copy)
                for unit in range(HIDDEN):
                    for other in range(HIDDEN):
                        backwards[other][unit] = weights.layers.second[unit][other]
                    for other in range(OUTPUTS):
                        backwards[HIDDEN + other][unit] = weights.layers.last[unit][other]
                for block in range((count + CELLS - 1) // CELLS):
                    first = block * CELLS
                    for place in range(CELLS):
                        self.gather(&cells, place, at[copy, min(first + place, count - 1)], weights, copy)
                        cells.share[place] = 1.0 / count if first + place < count else 0
                    losses[copy] += learn(
                        &weights.layers, backwards[0], width, &cells, &slopes.layers if learns else NULL
                    )
                    for place in range(min(<Py_ssize_t>CELLS, count - first) if learns else 0):
                        total = &slopes.by_column[copy, self.columns[at[copy, first + place]], 0]
                        for unit in range(HIDDEN + OUTPUTS):
                            total[unit] += cells.entry[place][unit]
                if learns:
                    slopes.store(copy)
        if learns:
            gradient.bias[:] = gradient.by_column[..., HIDDEN:].sum(1, keepdims=True)
        return found
