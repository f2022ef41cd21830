# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of `EStep`. It packs rows with a like number of gaps into lanes, and mixture_twin.h does the arithmetic."""

import numpy as np

from imputo.numerics import conditioning, mixture
from imputo.numerics.twins import shaped

from libc.math cimport INFINITY, isnan
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from imputo.numerics.lanes cimport LANES, Lanes, aligned

cdef extern from "imputo/numerics/mixture_twin.h" nogil:
    double DEGREES_OF_FREEDOM, LEAST_LOG_RESPONSIBILITY, LEAST_PIVOT
    ctypedef ptrdiff_t Places[LANES]

    ctypedef struct Rows:
        ptrdiff_t width, gaps
        Places *missing
        Lanes *seen
        Lanes *filled
        Lanes freedom

    ctypedef struct Given:
        double *share
        double *reach
        Lanes *shortfall
        Lanes *variances
        Lanes *factor

    void condition(Rows *, ptrdiff_t, const double *, const double *, double, Given, Lanes *)
    void weigh(Given *, ptrdiff_t, Lanes)
    void add_moments(Rows *, Given, const double *, Lanes *, Lanes *, double, Lanes *, Lanes *, Lanes)
    double add_statistics(Rows *, int, ptrdiff_t, Given, const double *, double *, double *)

DEGREES_OF_FREEDOM, LEAST_LOG_RESPONSIBILITY = mixture.DEGREES_OF_FREEDOM, mixture.LEAST_LOG_RESPONSIBILITY
LEAST_PIVOT = conditioning.LEAST_PIVOT
cdef double LEAST_VARIANCE = mixture.LEAST_VARIANCE
cdef double LOG_ROOT_FREEDOM = np.log(DEGREES_OF_FREEDOM) / 2
ROWS_AT_ONCE = 512  # of which EM takes the statistics


cdef class Block:
    """Walks through some rows, LANES at a time, and has room for what one fit's components make of them."""

    cdef const double[:, :, :] encoded
    cdef Py_ssize_t[::1] order  # of the rows, by their number of gaps
    cdef Py_ssize_t start, count, components
    cdef bint keeps_factors
    cdef Rows rows
    cdef Given *given
    cdef Lanes *work
    cdef Lanes *by_gap  # four more sets of lanes for each gap
    cdef Lanes *factors
    cdef double[::1] room

    def __init__(self, const double[:, :, :] encoded, Py_ssize_t components, bint keeps_factors):
        cdef Py_ssize_t encodings = encoded.shape[0], width = encoded.shape[1], gaps = 0, row, feature
        counts = np.zeros(encoded.shape[2], np.intp)
        cdef Py_ssize_t[::1] gap_counts = counts
        with nogil:
            for row in range(encoded.shape[2]):
                for feature in range(width - 1):
                    gap_counts[row] += isnan(encoded[0, feature, row]) != 0
                gaps = max(gaps, gap_counts[row])
        self.encoded, self.order, self.start, self.count = encoded, counts.argsort(kind="stable"), 0, 0
        self.components, self.keeps_factors, self.rows.width = components, keeps_factors, width
        cdef Py_ssize_t factors = (gaps + 1) * gaps * (components if keeps_factors else 1)
        cdef Py_ssize_t by_component = components * (2 * gaps + 3)
        self.room = np.empty(LANES * (1 + (3 + encodings) * width + 5 * gaps + by_component + factors))
        self.work = aligned(&self.room[0])
        self.rows.seen = self.work + 2 * width
        self.rows.filled = self.rows.seen + width
        self.by_gap = self.rows.filled + encodings * width
        self.rows.missing = <Places *>(self.by_gap + 4 * gaps)
        self.given = <Given *>(self.by_gap + 5 * gaps)
        cdef Lanes *own = self.by_gap + 5 * gaps + components
        for row in range(components):
            self.given[row].share, self.given[row].reach = <double *>own, <double *>(own + 1)
            self.given[row].shortfall, self.given[row].variances = own + 2, own + 2 + gaps
            own += 2 * gaps + 2
        self.factors = own

    cdef bint advance(self) noexcept nogil:
        """Loads the next rows, and says whether there were any. The last one fills the lanes that are left."""
        cdef Py_ssize_t width = self.rows.width, lane, row, feature, kind, gap, gaps = 0
        cdef bint is_seen
        self.start += self.count
        self.count = min(<Py_ssize_t>LANES, self.order.shape[0] - self.start)
        if not self.count:
            return False
        for lane in range(LANES - 1, -1, -1):  # The last lane has the most gaps.
            row, gap = self.order[self.start + min(lane, self.count - 1)], 0
            for feature in range(width):
                is_seen = feature < width - 1 and not isnan(self.encoded[0, feature, row])
                self.rows.seen[feature][lane] = is_seen
                for kind in range(self.encoded.shape[0]):
                    self.rows.filled[kind * width + feature][lane] = self.encoded[kind, feature, row] if is_seen else 0
                if not is_seen and feature < width - 1:
                    self.rows.missing[gap][lane] = feature
                    gap += 1
            self.rows.freedom[lane], gaps = width - 1 - gap + DEGREES_OF_FREEDOM, max(gaps, gap)
            for gap in range(gap, gaps):
                self.rows.missing[gap][lane] = width - 1
        self.rows.gaps = gaps
        for row in range(self.components):
            self.given[row].factor = self.factors + row * (gaps + 1) * gaps * self.keeps_factors
        return True


cdef class Twin:
    cdef const double[:, :, ::1] precisions
    cdef const double[:, ::1] means
    cdef const double[::1] log_heights
    cdef const Py_ssize_t[::1] encodings, firsts
    cdef Py_ssize_t fits, largest, encoding_count

    def __init__(self, fitted):
        components, width = sum(fitted.sizes), fitted.means.shape[1]
        self.precisions = shaped(fitted.precisions, components, width, width)
        self.means, self.log_heights = shaped(fitted.means, components, width), shaped(fitted.log_heights, components)
        self.encodings = encodings = shaped(fitted.encodings, components, dtype=np.intp)
        if min(fitted.sizes) < 1 or encodings.min() < 0 or not width:
            raise ValueError("A mixture has no components, or no rows to read.")
        self.firsts, self.fits = np.cumsum([0, *fitted.sizes], dtype=np.intp), len(fitted.sizes)
        self.largest, self.encoding_count = max(fitted.sizes), encodings.max() + 1

    cdef Block block(self, const double[:, :, :] encoded, bint keeps_factors):
        if encoded.shape[0] < self.encoding_count or encoded.shape[1] != self.means.shape[1]:
            raise ValueError("The rows do not have the shape that a mixture reads.")
        return Block(encoded, self.largest, keeps_factors)

    cdef void weigh_fit(self, Block block, Py_ssize_t fit, Lanes log_likelihood) noexcept nogil:
        cdef Py_ssize_t first = self.firsts[fit], end = self.firsts[fit + 1], at
        for at in range(first, end):
            condition(
                &block.rows, self.encodings[at], &self.means[at, 0], &self.precisions[at, 0, 0], self.log_heights[at],
                block.given[at - first], block.work,
            )
        weigh(block.given, end - first, log_likelihood)

    def posterior(self, const double[:, :, :] encoded, fit_counts, bounds=None):
        cdef Block block = self.block(encoded, keeps_factors=False)
        cdef Py_ssize_t width = encoded.shape[1], sets = len(fit_counts)
        cdef Py_ssize_t gaps, fit, own_set, at, gap, lane, row, feature
        if sum(fit_counts) > self.fits or min(fit_counts) < 1:
            raise ValueError("A mixture lacks the fits that are asked of it.")
        cdef const Py_ssize_t[::1] counts = np.array(fit_counts, np.intp)
        cdef const double[:, :, ::1] limits = None if bounds is None else shaped(bounds, 2, width, 1)
        cdef bint is_bounded = bounds is not None
        shape = encoded.shape[2], width, sets
        found = mixture.Posterior(np.zeros(shape), np.zeros(shape), np.empty((shape[0], sets)))
        cdef double[:, :, ::1] means = found.means, variances = found.variances
        cdef double[:, ::1] surprises = found.surprise
        cdef Lanes surprise, log_likelihood
        cdef Lanes *lows = block.by_gap
        cdef Lanes *highs
        cdef Lanes *sums
        cdef Lanes *squares
        memset(log_likelihood, 0, sizeof(Lanes))
        with nogil:
            while block.advance():
                gaps, fit = block.rows.gaps, 0
                highs, sums, squares = lows + gaps, lows + 2 * gaps, lows + 3 * gaps
                for gap in range(gaps):
                    for lane in range(LANES):
                        feature = block.rows.missing[gap][lane]
                        lows[gap][lane] = limits[0, feature, 0] if is_bounded else -INFINITY
                        highs[gap][lane] = limits[1, feature, 0] if is_bounded else INFINITY
                for own_set in range(sets):
                    memset(sums, 0, 2 * gaps * sizeof(Lanes))
                    memset(surprise, 0, sizeof(Lanes))
                    for _ in range(counts[own_set]):
                        self.weigh_fit(block, fit, log_likelihood)
                        for at in range(self.firsts[fit], self.firsts[fit + 1]):
                            add_moments(
                                &block.rows, block.given[at - self.firsts[fit]], &self.means[at, 0], lows, highs,
                                1.0 / counts[own_set], sums, squares, surprise,
                            )
                        fit += 1
                    for lane in range(block.count):
                        row = block.order[block.start + lane]
                        surprises[row, own_set] = surprise[lane]
                        for gap in range(gaps):
                            feature = block.rows.missing[gap][lane]
                            if feature < width - 1:
                                means[row, feature, own_set] = sums[gap][lane]
                                variances[row, feature, own_set] = max(
                                    squares[gap][lane] - sums[gap][lane] * sums[gap][lane], LEAST_VARIANCE
                                )
        return found

    def batches(self, encoded):
        order = np.isnan(encoded[0]).sum(0).argsort(kind="stable")
        return [encoded.take(order[at : at + ROWS_AT_ONCE], 2) for at in range(0, len(order), ROWS_AT_ONCE)]

    def statistics(self, const double[:, :, :] encoded):
        cdef Py_ssize_t components = self.means.shape[0], width = encoded.shape[1], fit, first, at, lane
        all_counts, moments = np.zeros(components), np.zeros((components, width, width))
        all_weighted = np.empty((self.largest, encoded.shape[2], width))
        cdef double[:, :, ::1] weighted = all_weighted, unseen = moments
        cdef double[::1] counts = all_counts
        cdef double total = 0
        cdef Lanes log_likelihood
        cdef Block block = self.block(encoded, keeps_factors=True)
        for fit in range(self.fits):
            first, block.start, block.count = self.firsts[fit], 0, 0
            with nogil:
                while block.advance():
                    memset(log_likelihood, 0, sizeof(Lanes))
                    self.weigh_fit(block, fit, log_likelihood)
                    for at in range(first, self.firsts[fit + 1]):
                        counts[at] += add_statistics(
                            &block.rows, block.count, self.encodings[at], block.given[at - first], &self.means[at, 0],
                            &weighted[at - first, block.start, 0], &unseen[at, 0, 0],
                        )
                    for lane in range(block.count):
                        total += log_likelihood[lane] + block.rows.freedom[lane] * LOG_ROOT_FREEDOM
            own, rows = moments[first : self.firsts[fit + 1]], all_weighted[: self.firsts[fit + 1] - first]
            own[:, :, width - 1] = 0  # The padding of shorter rows went there.
            own += np.triu(own, 1).mT
            own += rows.mT @ rows
        return mixture.Statistics(moments, all_counts, np.array(total / self.fits))
