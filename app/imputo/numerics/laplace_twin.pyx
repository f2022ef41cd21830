# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of `weighted_gram`, for a design in float32."""

import numpy as np

from libc.stddef cimport ptrdiff_t

from imputo.numerics.lanes cimport LANES, aligned

cdef extern from "imputo/numerics/laplace_twin.h" nogil:
    enum:
        BLOCKS_AT_ONCE, TILE
    ctypedef float Line[BLOCKS_AT_ONCE + 1][LANES]
    void add_gram(const float *, ptrdiff_t, ptrdiff_t, ptrdiff_t, const float *, double *, ptrdiff_t, Line *)

# The diagonal grows by this share, several times what rounding can take, so that the matrix is never indefinite.
cdef double MARGIN = 1e-5


def gram(const float[:, :] design, const float[::1] roots):
    cdef Py_ssize_t terms = design.shape[0], rows = design.shape[1], left, right
    cdef Py_ssize_t width = (terms + TILE - 1) // TILE * TILE
    if rows != roots.shape[0]:
        raise ValueError("A design needs one weight for each row.")
    if design.strides[1] != sizeof(float):
        design = np.ascontiguousarray(design)
    found = np.empty((terms, terms))
    cdef double[:, ::1] lower = np.zeros((width, width)), whole = found
    cdef float[::1] room = np.empty(width * sizeof(Line) // 4 + LANES, np.float32)
    cdef Line *work = <Line *>aligned(<double *>&room[0])
    with nogil:
        add_gram(&design[0, 0], terms, rows, design.strides[0] // 4, &roots[0], &lower[0, 0], width, work)
        for left in range(terms):
            for right in range(left):
                whole[left, right] = whole[right, left] = lower[left, right]
            whole[left, left] = lower[left, left] * (1 + MARGIN)
    return found
