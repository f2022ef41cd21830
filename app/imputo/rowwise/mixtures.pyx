# cython: cdivision=True, wraparound=False
"""`Mixtures.predict`."""

import numpy as np

from imputo.methods.auto.mixtures import QUADRATURE
from imputo.methods.auto.space import TRANSFORMED, UNTRANSFORMED
from imputo.numerics import mixture

from libc.math cimport INFINITY, exp, expm1, isnan, log, log1p, sqrt

from imputo.rowwise.scalars cimport clip

cdef double DEGREES_OF_FREEDOM = mixture.DEGREES_OF_FREEDOM, LEAST_LOG_SHARE = mixture.LEAST_LOG_SHARE
cdef double[:, ::1] NODES_AND_WEIGHTS = QUADRATURE

cdef enum:  # the entries of a `Power`
    POWER, SHIFT, UNIT, LOW, HIGH, BENT_LOW, BENT_HIGH, CENTRE, SPREAD

cdef enum:  # what is known of a missing slot
    MEAN, VARIANCE


cdef double forward(const double *table, double value) noexcept:
    cdef double positive = (value + table[SHIFT]) / table[UNIT], inside = clip(positive, table[LOW], table[HIGH])
    cdef double grown = expm1(table[POWER] * log(inside))
    return (grown / table[POWER] + (positive - inside) * (grown + 1) / inside - table[CENTRE]) / table[SPREAD]


cdef double inverse(const double *table, double standard) noexcept:
    cdef double bent = standard * table[SPREAD] + table[CENTRE], inside = clip(bent, table[BENT_LOW], table[BENT_HIGH])
    cdef double grown = max(inside * table[POWER], -1 + 1e-16)
    return exp(log1p(grown) / table[POWER]) * (1 + (bent - inside) / (grown + 1)) * table[UNIT] - table[SHIFT]


cdef double sweep(double[:, ::1] block):
    """As `conditioning._sweep`, on the lower triangle. A spare last row holds the pivot's."""
    cdef Py_ssize_t size = block.shape[1], spare = size, pivot, row, column
    cdef double log_determinant = 0, height, factor
    for pivot in range(size - 1):
        height = max(block[pivot, pivot], 1e-6)
        log_determinant += log(height)
        for row in range(size):
            block[spare, row] = block[max(row, pivot), min(row, pivot)]
        for row in range(size):
            factor = block[spare, row] / height
            for column in range(row + 1):
                block[row, column] -= factor * block[spare, column]
        for row in range(size):
            block[max(row, pivot), min(row, pivot)] = block[spare, row] / height
        block[pivot, pivot] = -1 / height
    return log_determinant


cdef class RowMixtures:
    cdef const double[:, :, ::1] powers, precisions
    cdef const double[:, ::1] means, codes, bounds
    cdef const double[::1] log_heights
    cdef const Py_ssize_t[::1] levels, starts, spaces, member_spaces, sizes, fit_counts
    cdef list rare_shares

    def __init__(self, mixtures):
        space, fitted = mixtures.space, mixtures.mixture
        self.powers = np.ascontiguousarray(space.powers.table[..., 0].transpose(1, 2, 0))
        self.codes, self.bounds = np.ascontiguousarray(space.codes[..., 0]), np.ascontiguousarray(space.bounds[..., 0])
        self.precisions, self.means = np.ascontiguousarray(fitted.precisions), np.ascontiguousarray(fitted.means)
        self.log_heights = np.ascontiguousarray(fitted.log_heights)
        self.levels, self.starts = np.array(space.levels, np.intp), np.array(space.starts, np.intp)
        self.spaces, self.member_spaces = np.array(fitted.spaces, np.intp), np.array(mixtures.spaces, np.intp)
        self.sizes, self.fit_counts = np.array(fitted.sizes, np.intp), np.array(mixtures.fit_counts, np.intp)
        self.rare_shares = []
        for overall, width in zip(space.frequencies, np.diff(space.starts)):
            self.rare_shares.append(None if overall is None else (overall[width:] / overall[width:].sum()).tolist())

    cdef Py_ssize_t encode(self, list row, double[:, ::1] encoded, Py_ssize_t[::1] missing) except -1:
        """Lists the missing slots, and gives their count."""
        cdef Py_ssize_t count = 0, column, slot, space
        cdef double cell
        for column in range(self.levels.shape[0]):
            cell = row[column]
            for slot in range(self.starts[column], self.starts[column + 1]):
                if isnan(cell):
                    missing[count] = slot
                    count += 1
                for space in range(encoded.shape[0]):
                    if isnan(cell):
                        encoded[space, slot] = cell
                    elif self.levels[column]:
                        encoded[space, slot] = self.codes[0, slot] <= cell <= self.codes[1, slot]
                    else:
                        encoded[space, slot] = clip(forward(&self.powers[space, slot, 0], cell), -1e4, 1e4)
        return count

    cdef double condition(
        self, Py_ssize_t component, double[:, ::1] encoded, Py_ssize_t[::1] missing, double[::1] deviations,
        double[:, ::1] block,
    ):
        """As `conditioning.condition`: sweeps the `block`, and gives the log of its determinant."""
        cdef Py_ssize_t count = missing.shape[0], width = deviations.shape[0], place = 0, slot, other
        cdef double cell, pull, distance = 0
        cdef const double *precisions
        for slot in range(width):
            cell = encoded[self.spaces[component], slot]
            deviations[slot] = 0 if isnan(cell) else cell - self.means[component, slot]
        for slot in range(width):
            pull, precisions = 0, &self.precisions[component, slot, 0]
            for other in range(width):
                pull += precisions[other] * deviations[other]
            distance += pull * deviations[slot]
            if place < count and missing[place] == slot:
                for other in range(place + 1):
                    block[place, other] = precisions[missing[other]]
                block[count, place] = pull
                place += 1
        block[count, count] = distance
        return sweep(block)

    cdef tuple posterior(self, double[:, ::1] encoded, Py_ssize_t[::1] missing):
        """As `Mixture.posterior`: the moments, [members, slots, 2], and each member's surprise."""
        cdef Py_ssize_t count = missing.shape[0], width = encoded.shape[1] - 1, components = self.means.shape[0]
        cdef Py_ssize_t members = self.fit_counts.shape[0], fit = 0, first = 0, member, component, place, slot, end
        cdef double[:, ::1] block = np.empty((count + 2, count + 1))
        cdef double[:, :, ::1] given = np.empty((components, count, 2)), moments = np.zeros((members, width, 2))
        cdef double[::1] deviations = np.empty(width), shares = np.empty(components), stretch = np.empty(components)
        cdef double freedom = width - count + DEGREES_OF_FREEDOM, log_determinant, reach, greatest, total, share
        cdef double centre, surprise
        for component in range(components):
            log_determinant = self.condition(component, encoded, missing, deviations, block)
            reach = max(block[count, count], 0) + DEGREES_OF_FREEDOM
            shares[component] = self.log_heights[component] - (log_determinant + freedom * log(reach)) / 2
            stretch[component] = reach / (freedom - 2)
            for place in range(count):
                slot = missing[place]
                centre = self.means[component, slot] - block[count, place]
                given[component, place, MEAN] = clip(centre, self.bounds[0, slot], self.bounds[1, slot])
                given[component, place, VARIANCE] = -block[place, place] * stretch[component]
        surprises = []
        for member in range(members):
            surprise = 0
            for _ in range(self.fit_counts[member]):
                end, greatest, total = first + self.sizes[fit], -INFINITY, 0
                for component in range(first, end):
                    greatest = max(greatest, shares[component])
                for component in range(first, end):
                    shares[component] = exp(max(shares[component] - greatest, LEAST_LOG_SHARE))
                    total += shares[component]
                for component in range(first, end):
                    share = shares[component] / total / self.fit_counts[member]
                    surprise += share * stretch[component]
                    for place in range(count):
                        slot, centre = missing[place], given[component, place, MEAN]
                        moments[member, slot, MEAN] += share * centre
                        moments[member, slot, VARIANCE] += share * (centre * centre + given[component, place, VARIANCE])
                first, fit = end, fit + 1
            surprises.append(surprise)
            for place in range(count):
                slot = missing[place]
                centre = moments[member, slot, MEAN]
                moments[member, slot, VARIANCE] = max(moments[member, slot, VARIANCE] - centre * centre, 1e-12)
        return moments, surprises

    cdef tuple number(self, Py_ssize_t member, Py_ssize_t column, double[:, :, ::1] moments):
        """One member's estimate, and its doubt."""
        cdef Py_ssize_t slot = self.starts[column], node
        cdef const double *table = &self.powers[self.member_spaces[member], slot, 0]
        cdef double deviation = sqrt(moments[member, slot, VARIANCE]), mean = 0, variance = 0
        cdef double unit = self.powers[self.member_spaces[moments.shape[0] - 1], slot, UNIT]
        cdef list points = []
        for node in range(NODES_AND_WEIGHTS.shape[1]):
            points.append(inverse(table, moments[member, slot, MEAN] + deviation * NODES_AND_WEIGHTS[0, node]))
            mean += NODES_AND_WEIGHTS[1, node] * <double>points[node]
        for node in range(NODES_AND_WEIGHTS.shape[1]):
            variance += NODES_AND_WEIGHTS[1, node] * (<double>points[node] - mean) ** 2
        return [mean], variance / unit**2

    cdef tuple category(self, Py_ssize_t member, Py_ssize_t column, double[:, :, ::1] moments):
        cdef Py_ssize_t start = self.starts[column], end = self.starts[column + 1], slot
        cdef list chances = [moments[member, slot, MEAN] for slot in range(start, end)]
        chances.insert(0, max(1 - <double>sum(chances), 1e-3))
        cdef double total = sum(chances), rare = chances.pop() / total, chance
        chances = [chance / total for chance in chances] + [rare * chance for chance in self.rare_shares[column]]
        return chances, 1 - sum([chance * chance for chance in chances])

    def predict(self, list row, list columns):
        cdef Py_ssize_t width = self.means.shape[1], last = self.fit_counts.shape[0] - 1, member, column, slot
        cdef Py_ssize_t transformed = TRANSFORMED, untransformed = UNTRANSFORMED
        cdef double[:, ::1] encoded = np.zeros((self.powers.shape[0], width))
        cdef Py_ssize_t[::1] missing = np.empty(width, np.intp)
        cdef double[:, :, ::1] moments
        missing = missing[: self.encode(row, encoded, missing)]
        moments, surprises = self.posterior(encoded, missing)
        estimates = []
        for column in columns:
            members, signals = [], [log(surprises[last])]
            for member in range(last + 1):
                if self.levels[column]:
                    estimate, doubt = self.category(member, column, moments)
                else:
                    estimate, doubt = self.number(member, column, moments)
                members.append(estimate)
                signals.append(log(<double>doubt / <double>surprises[member] + 1e-8))
            estimates.append((members[:last], signals))
        cells = [
            row[column] if self.levels[column] else encoded[untransformed, self.starts[column]]
            for column in range(self.levels.shape[0])
        ]
        completed = [
            moments[0, slot, MEAN] if isnan(encoded[transformed, slot]) else encoded[transformed, slot]
            for slot in range(width)
        ]
        return estimates, cells, completed
