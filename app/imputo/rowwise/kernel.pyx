# cython: cdivision=True, wraparound=False
"""`KernelColumn.predict`."""

import numpy as np

from imputo.methods.auto import kernel

from libc.math cimport exp, sqrt

from imputo.rowwise.scalars cimport clip

cdef double INPUT_LIMIT = kernel.INPUT_LIMIT


cdef class RowKernel:
    cdef const float[:, ::1] rows, coefficients
    cdef const double[:, ::1] slopes
    cdef const double[::1] centre, lengths, offset
    cdef list chosen

    def __init__(self, fitted):
        self.rows, self.coefficients = np.ascontiguousarray(fitted.rows), np.ascontiguousarray(fitted.coefficients)
        self.slopes, self.chosen = np.ascontiguousarray(fitted.slopes, float), fitted.chosen.tolist()
        self.centre, self.lengths = np.array(fitted.centre, float), np.array(fitted.lengths, float)
        self.offset = np.array(fitted.offset, float)

    def predict(self, list completed):
        cdef Py_ssize_t width = self.rows.shape[1], outputs = self.coefficients.shape[1], row, place, output
        cdef double[::1] work = np.empty(width + outputs)
        cdef double *scaled = &work[0]
        cdef double *found = &work[width]
        cdef const float *entries
        cdef double value, squared, apart, similarity
        for output in range(outputs):
            found[output] = self.offset[output]
        for place in range(width):
            value = clip(<double>completed[self.chosen[place]] - self.centre[place], -INPUT_LIMIT, INPUT_LIMIT)
            scaled[place] = value * self.lengths[place]
            for output in range(outputs):
                found[output] += value * self.slopes[place, output]
        for row in range(self.rows.shape[0]):
            squared, entries = 1e-9, &self.rows[row, 0]
            for place in range(width):
                squared += (scaled[place] - entries[place]) * (scaled[place] - entries[place])
            apart, entries = sqrt(squared), &self.coefficients[row, 0]
            similarity = (apart + 1) * exp(-apart)
            for output in range(outputs):
                found[output] += similarity * entries[output]
        return [found[output] for output in range(outputs)]
