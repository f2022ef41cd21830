# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of `GaussianProcess.predict`."""

import numpy as np

from imputo.methods.auto import kernel
from imputo.numerics.twins import shaped

from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from imputo.numerics.lanes cimport LANES, Lanes, aligned, within

cdef extern from "imputo/methods/auto/kernel_twin.h" nogil:
    void add_similar(const double *, ptrdiff_t, ptrdiff_t, Lanes *, Lanes *, ptrdiff_t, ptrdiff_t, Lanes *, Lanes *)

cdef double INPUT_LIMIT = kernel.INPUT_LIMIT

cdef enum:
    QUERIES_AT_ONCE = 32  # They share each block of training rows while that is in the nearest cache.


cdef double[::1] in_blocks(table):
    """Lays [entries, training rows] out as [blocks, entries, LANES], from an aligned start. Zeros pad the end."""
    padded = np.pad(table, [(0, 0), (0, -table.shape[1] % LANES)])
    cdef const double[::1] blocks = padded.reshape(len(table), -1, LANES).swapaxes(0, 1).ravel()
    cdef double[::1] room = np.empty(blocks.shape[0] + LANES)
    memcpy(aligned(&room[0]), &blocks[0], blocks.shape[0] * sizeof(double))
    return room


cdef class Twin:
    cdef double[::1] known, coefficients
    cdef const double[:, ::1] slopes
    cdef const double[::1] centre, lengths, offset
    cdef const Py_ssize_t[::1] chosen
    cdef Py_ssize_t blocks, features

    def __init__(self, fitted):
        count, width, outputs = len(fitted.rows), len(fitted.chosen), len(fitted.offset)
        self.chosen = chosen = shaped(fitted.chosen, width, dtype=np.intp)
        if not count or not outputs or chosen.min() < 0:
            raise ValueError("A kernel has no rows, outputs or inputs.")
        self.known = in_blocks(shaped(fitted.extended_rows(), width + 2, count))
        self.coefficients = in_blocks(shaped(fitted.coefficients.T, outputs, count))
        self.slopes, self.offset = shaped(fitted.slopes, width, outputs), shaped(fitted.offset, outputs)
        self.centre, self.lengths = shaped(fitted.centre, width), shaped(fitted.lengths, width)
        self.blocks, self.features = (count + LANES - 1) // LANES, chosen.max() + 1

    cdef void start(self, const double[:, :] features, Py_ssize_t row, double *query, double *found) noexcept nogil:
        """Sets one row's extended inputs, and the linear part of its estimate."""
        cdef Py_ssize_t width = self.chosen.shape[0], place, output
        cdef double value
        query[width], query[width + 1] = 0, 1
        for output in range(self.offset.shape[0]):
            found[output] = self.offset[output]
        for place in range(width):
            value = within(features[row, self.chosen[place]] - self.centre[place], -INPUT_LIMIT, INPUT_LIMIT)
            query[place] = value * self.lengths[place]
            query[width] += query[place] * query[place]
            for output in range(self.offset.shape[0]):
                found[output] += value * self.slopes[place, output]

    def predict(self, batch, const Py_ssize_t[:] rows):
        cdef const double[:, :] features = batch.completed.features
        if features.shape[1] < self.features:
            raise ValueError("A kernel reads more features than the rows have.")
        cdef Py_ssize_t width = self.chosen.shape[0] + 2, outputs = self.offset.shape[0], first = 0, count, place, lane
        cdef Py_ssize_t most = min(<Py_ssize_t>QUERIES_AT_ONCE, rows.shape[0])
        estimates = np.empty((rows.shape[0], outputs))
        cdef double[:, ::1] found = estimates
        cdef double[::1] room = np.empty(LANES + most * (LANES * (1 + outputs) + width))
        cdef Lanes *work = aligned(&room[0])
        cdef Lanes *sums = work + most
        cdef double *queries = <double *>(sums + most * outputs)
        with nogil:
            while first < rows.shape[0]:
                count = min(most, rows.shape[0] - first)
                for place in range(count):
                    self.start(features, rows[first + place], queries + place * width, &found[first + place, 0])
                memset(sums, 0, count * outputs * sizeof(Lanes))
                known, coefficients = aligned(&self.known[0]), aligned(&self.coefficients[0])
                add_similar(queries, count, width, known, coefficients, self.blocks, outputs, sums, work)
                for place in range(count * outputs):
                    for lane in range(LANES):
                        (&found[first, 0])[place] += sums[place][lane]
                first += count
        return estimates
