# cython: cdivision=True, infer_types=True, wraparound=False
"""The twin of `GaussianProcess.predict`."""

import numpy as np

from imputo.methods.auto import kernel
from imputo.numerics.twins import shaped

from libc.math cimport sqrt

from imputo.numerics.scalars cimport clip

cdef double INPUT_LIMIT = kernel.INPUT_LIMIT, LEAST_SQUARED_DISTANCE = kernel.LEAST_SQUARED_DISTANCE


cdef double weigh(const double *nearness, const double *decay, const float *coefficients, Py_ssize_t count) noexcept:
    cdef double total = 0
    for row in range(count):
        total += (1 - nearness[row]) * decay[row] * coefficients[row]
    return total


cdef class Twin:
    cdef const float[:, ::1] known, coefficients  # The training rows lie along the last axis, so that loops vectorise.
    cdef const double[:, ::1] slopes
    cdef const double[::1] centre, lengths, offset
    cdef const Py_ssize_t[::1] chosen

    def __init__(self, fitted):
        count, width, outputs = len(fitted.rows), len(fitted.chosen), len(fitted.offset)
        self.known = shaped(fitted.rows.T, width, count, dtype=np.float32)
        self.coefficients = shaped(fitted.coefficients.T, outputs, count, dtype=np.float32)
        self.slopes, self.offset = shaped(fitted.slopes, width, outputs), shaped(fitted.offset, outputs)
        self.centre, self.lengths = shaped(fitted.centre, width), shaped(fitted.lengths, width)
        self.chosen = shaped(fitted.chosen, width, dtype=np.intp)

    cdef int measure(self, const double[:] features, double *nearness, double[::1] found) except -1:
        """Sets the negatives of one row's distances, and the linear part of its estimate."""
        cdef Py_ssize_t count = self.known.shape[1], row, place, output
        cdef const float *entries
        cdef double value, scaled
        for output in range(found.shape[0]):
            found[output] = self.offset[output]
        for row in range(count):
            nearness[row] = LEAST_SQUARED_DISTANCE
        for place in range(self.known.shape[0]):
            value = clip(features[self.chosen[place]] - self.centre[place], -INPUT_LIMIT, INPUT_LIMIT)
            scaled, entries = value * self.lengths[place], &self.known[place, 0]
            for row in range(count):
                nearness[row] += (scaled - entries[row]) * (scaled - entries[row])
            for output in range(found.shape[0]):
                found[output] += value * self.slopes[place, output]
        for row in range(count):
            nearness[row] = -sqrt(nearness[row])
        return 0

    def predict(self, batch, const Py_ssize_t[:] rows):
        cdef Py_ssize_t count = self.known.shape[1], place, output
        estimates, work = np.empty((rows.shape[0], self.offset.shape[0])), np.empty(count)
        cdef const double[:, :] features = batch.completed.features
        cdef double[:, ::1] found = estimates
        cdef double[::1] nearness = work, decay
        for place in range(rows.shape[0]):
            self.measure(features[rows[place]], &nearness[0], found[place])
            decay = np.exp(work)  # NumPy's takes several values at once, and C's does not.
            for output in range(found.shape[1]):
                found[place, output] += weigh(&nearness[0], &decay[0], &self.coefficients[output, 0], count)
        return estimates
