# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of `ChainedSampler.refine`. It checks the records' arrays, and points chained_twin.h at them."""

import numpy as np

from imputo.draws import chained, regressions
from imputo.numerics.twins import shaped

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t

from imputo.draws cimport terms_twin
from imputo.numerics.lanes cimport LANES, Lanes, aligned

cdef extern from "imputo/draws/chained_twin.h" nogil:
    ctypedef struct Transform:
        pass

    ctypedef struct Basis:
        ptrdiff_t start, terms, indicators, knot_count, rank_count
        const Transform *transform
        const double *knots
        const double *projection
        const double *ranks
        double low, high, slant, sharpness

    ctypedef struct Design:
        ptrdiff_t term_count, strongest_count, products, predictors, curves
        const ptrdiff_t *terms
        const ptrdiff_t *strongest
        const ptrdiff_t *factors
        const ptrdiff_t *lines
        const ptrdiff_t *places
        const double *factor_ranges
        const double *edges
        const double *ends
        const double *slopes

    ctypedef struct Regression:
        ptrdiff_t class_count, level_count, knot_count
        const double *classes
        const double *levels
        const double *noise_shape
        const Transform *transform
        double low, high, least_mean, greatest_mean, growth, most_growth

    ctypedef struct Column:
        Basis basis
        Design design
        Regression regression
        ptrdiff_t first_parameter, parameter_count
        const double *means
        const float *deviations

    void set_parameters(const Column *, const Lanes *, ptrdiff_t, Lanes *)
    void redraw(
        const Column *, ptrdiff_t, const ptrdiff_t *, ptrdiff_t, int, uint64_t, ptrdiff_t,
        Lanes *, Lanes *, Lanes *, Lanes *
    )

cdef int SWEEPS = chained.SWEEPS


cdef require(condition):
    if not condition:
        raise ValueError("The sampler's parts do not fit together.")


cdef class Twin:
    cdef Column *columns
    cdef list kept  # what the pointers point into
    cdef Py_ssize_t width, samples, terms, parameters, most_work

    cdef const void *pointer(self, array, shape, dtype=float) except NULL:
        self.kept.append(array := shaped(array, *shape, dtype=dtype))
        return <void *><size_t>array.ctypes.data

    def __init__(self, sampler):
        self.kept, self.width, self.samples, self.terms = [], len(sampler.bases), len(sampler.deviations[0]), 1
        size = self.width * sizeof(Column)
        self.columns = <Column *>self.pointer(np.zeros(size, np.uint8), [size], np.uint8)
        cdef Column *own
        for column in range(self.width):
            self.read_basis(&self.columns[column].basis, sampler.bases[column])
        for column in range(self.width):
            own = &self.columns[column]
            self.read_design(&own.design, terms_twin.Twin(sampler.designs[column]))
            terms = own.design.term_count + own.design.products
            count = self.read_regression(&own.regression, sampler.regressions[column], terms)
            own.means = <double *>self.pointer(sampler.means[column], [count])
            own.deviations = <float *>self.pointer(sampler.deviations[column], [self.samples, count], np.float32)
            own.first_parameter, own.parameter_count = self.parameters, count
            self.parameters += count

    cdef read_basis(self, Basis *own, basis):
        plain = basis.indicators or 4 + len(basis.knots)
        own.start, own.terms, own.indicators = self.terms, len(basis.projection), basis.indicators
        own.projection = <double *>self.pointer(basis.projection, [own.terms, plain])
        require((basis.indicators == 0 and len(basis.knots)) if basis.transform else basis.indicators > 0)
        if basis.transform:
            own.transform, own.knot_count = <Transform *>self.pointer(basis.transform.table, [9]), len(basis.knots)
            own.knots = <double *>self.pointer(basis.knots, [own.knot_count, 1])
            own.low, own.high, own.slant, own.sharpness = basis.low, basis.high, basis.slant, basis.sharpness
        if basis.ranks is not None:
            require(len(basis.ranks))
            own.ranks, own.rank_count = <double *>self.pointer(basis.ranks, [len(basis.ranks)]), len(basis.ranks)
        self.terms, self.most_work = self.terms + own.terms, max(self.most_work, plain)

    cdef read_design(self, Design *own, terms_twin.Twin design):
        require(design.last_term < self.terms)
        self.kept.append(design)
        own.term_count, own.terms = design.terms.shape[0], <ptrdiff_t *>&design.terms[0]
        own.strongest_count, own.strongest = design.strongest.shape[0], <ptrdiff_t *>&design.strongest[0]
        own.products, own.factors = design.factors.shape[1], <ptrdiff_t *>&design.factors[0, 0]
        own.predictors, own.lines = design.lines.shape[0], <ptrdiff_t *>&design.lines[0]
        own.factor_ranges = &design.factor_ranges[0, 0]
        if own.predictors:
            own.curves, own.places = design.places.shape[1], <ptrdiff_t *>&design.places[0, 0]
            own.edges, own.ends, own.slopes = &design.edges[0, 0], &design.ends[0, 0, 0], &design.slopes[0, 0, 0]
        self.most_work = max(self.most_work, own.term_count + own.products + own.strongest_count)

    cdef read_regression(self, Regression *own, regression, terms):
        """Gives the number of its parameters."""
        count = 0
        if isinstance(regression, regressions.Classes):
            own.class_count = len(regression.values)
            require(own.class_count)
            own.classes = <double *>self.pointer(regression.values, [own.class_count])
            count, regression = (own.class_count - 1) * terms, regression.rest
        if isinstance(regression, regressions.Continuous):
            own.knot_count = regression.noise_shape.shape[1]
            require(own.knot_count > 1)
            own.noise_shape = <double *>self.pointer(regression.noise_shape, [2, own.knot_count])
            own.transform = <Transform *>self.pointer(regression.transform.table, [9])
            own.low, own.high = regression.low, regression.high
            own.least_mean, own.greatest_mean = regression.least_mean, regression.greatest_mean
            return count + terms + 3
        if isinstance(regression, regressions.Cumulative):
            own.level_count = len(regression.values)
            require(own.level_count > 1)
            own.levels = <double *>self.pointer(regression.values, [own.level_count])
            own.growth, own.most_growth = regression.growth, regressions.RANGES_BEYOND * np.ptp(regression.values)
            return count + terms + own.level_count - 1
        require(own.class_count)
        return count

    def refine(self, double[:, :, :] tables, gaps, noise, order, const double[:, :] mixing):
        cdef Py_ssize_t draws = tables.shape[0], rows = tables.shape[1], width = self.width
        cdef Py_ssize_t block, first, count, row, at, lane, found
        require(tables.shape[2] == width and mixing.shape[0] == draws and mixing.shape[1] == self.samples)
        cdef const unsigned char[:, ::1] is_gap = shaped(gaps, rows, width, dtype=np.uint8)
        cdef const uint64_t[::1] states = shaped(noise.states, rows, dtype=np.uint64)
        cdef const Py_ssize_t[::1] drawn = np.arange(width)[order].compress(gaps.any(0)[order])
        cdef ptrdiff_t[::1] own = np.empty(drawn.shape[0], np.intp)
        cdef double[::1] room = np.empty(
            LANES * (1 + self.samples + self.parameters + width + self.terms + self.most_work)
        )
        cdef Lanes *shares = aligned(&room[0])
        cdef Lanes *parameters = shares + self.samples
        cdef Lanes *values = parameters + self.parameters
        cdef Lanes *table = values + width
        with nogil:
            for block in range((draws + LANES - 1) // LANES):
                first = block * LANES
                count = min(draws - first, <Py_ssize_t>LANES)
                for at in range(self.samples):
                    for lane in range(LANES):
                        shares[at][lane] = mixing[first + min(lane, count - 1), at]
                for at in range(drawn.shape[0]):
                    set_parameters(&self.columns[drawn[at]], shares, self.samples, parameters)
                for row in range(rows):
                    found = 0
                    for at in range(drawn.shape[0]):
                        if is_gap[row, drawn[at]]:
                            own[found] = drawn[at]
                            found += 1
                    if not found:
                        continue
                    for lane in range(LANES):
                        for at in range(width):
                            values[at][lane] = tables[first + min(lane, count - 1), row, at]
                    redraw(
                        self.columns, width, &own[0], found, SWEEPS if found > 1 else 1, states[row], first, parameters,
                        values, table, table + self.terms,
                    )
                    for lane in range(count):
                        for at in range(found):
                            tables[first + lane, row, own[at]] = values[own[at]][lane]
