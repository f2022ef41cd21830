# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of `Design.__call__`."""

import numpy as np

from imputo.numerics.twins import shaped

from cython cimport floating


def _positions(array, count, *shape):
    array = shaped(array, *shape, dtype=np.intp)
    if array.size and not 0 <= array.min() <= array.max() < count:
        raise ValueError("A design names a term that it does not have.")
    return array


cdef class Twin:
    def __init__(self, design):
        terms, strongest, reach = len(design.terms), len(design.strongest), design.reach
        self.terms = _positions(design.terms, np.inf, terms)
        self.strongest = _positions(design.strongest, terms, strongest)
        self.factors = _positions(design.factors, strongest, 2, design.factors.shape[1])
        self.factor_ranges = shaped(np.broadcast_to(design.factor_ranges, (3, strongest, 1))[..., 0], 3, strongest)
        predictors, curves = reach.places.shape if reach else (0, 0)
        self.lines = _positions(reach.lines if reach else [], np.inf, predictors)
        if reach:
            self.places = _positions(reach.places, terms, predictors, curves)
            self.edges = shaped(reach.edges, 2, predictors, 1)[..., 0]
            self.ends, self.slopes = (shaped(part, 2, predictors, curves) for part in (reach.ends, reach.slopes))
        self.last_term = max(np.max(self.terms), np.max(self.lines, initial=0))

    def gather(self, const floating[:, ::1] table, const Py_ssize_t[::1] rows, floating[:, ::1] design):
        cdef Py_ssize_t count = rows.shape[0], terms = self.terms.shape[0], term, row, place, side, curve
        if self.last_term >= table.shape[0] or (count and not 0 <= np.min(rows) <= np.max(rows) < table.shape[1]):
            raise ValueError("A design reads terms or rows that the table does not have.")
        cdef floating[:, ::1] held = np.empty_like(design, shape=(self.strongest.shape[0], count))
        cdef const floating *line
        cdef const floating *other
        cdef floating *into
        cdef floating low, high, mean, value
        with nogil:
            for term in range(terms):
                line, into = &table[self.terms[term], 0], &design[term, 0]
                for row in range(count):
                    into[row] = line[rows[row]]
            for place in range(self.lines.shape[0]):
                line, low, high = &table[self.lines[place], 0], self.edges[0, place], self.edges[1, place]
                for row in range(count):
                    value = line[rows[row]]
                    if value < low or value > high:
                        side = value > high
                        value -= high if side else low
                        for curve in range(self.places.shape[1]):
                            term = self.places[place, curve]
                            design[term, row] = self.ends[side, place, curve] + self.slopes[side, place, curve] * value
            for place in range(self.strongest.shape[0]):
                low, high = self.factor_ranges[0, place], self.factor_ranges[1, place]
                mean = self.factor_ranges[2, place]
                line, into = &design[self.strongest[place], 0], &held[place, 0]
                for row in range(count):
                    into[row] = min(max(line[row], low), high) - mean
            for place in range(self.factors.shape[1]):
                line, other = &held[self.factors[0, place], 0], &held[self.factors[1, place], 0]
                into = &design[terms + place, 0]
                for row in range(count):
                    into[row] = line[row] * other[row]
