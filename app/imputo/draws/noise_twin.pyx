# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of `RowNoise.normal`."""

import numpy as np

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t

cdef extern from "imputo/draws/noise_twin.h" nogil:
    void set_normals(const uint64_t *, ptrdiff_t, ptrdiff_t, ptrdiff_t, uint64_t, double *)


cdef class Twin:
    cdef const uint64_t[::1] states

    def __init__(self, noise):
        self.states = np.ascontiguousarray(noise.states, np.uint64)

    def normal(self, Py_ssize_t draws, Py_ssize_t columns, uint64_t stage):
        found = np.empty((columns, draws, self.states.shape[0]))
        cdef double[:, :, ::1] scores = found
        with nogil:
            set_normals(&self.states[0], self.states.shape[0], draws, columns, stage, &scores[0, 0, 0])
        return found
