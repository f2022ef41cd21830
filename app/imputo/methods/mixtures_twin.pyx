# cython: cdivision=True, infer_types=True, wraparound=False
"""The twin of `Mixtures.predict`."""

import numpy as np

from imputo.methods import encoding, mixtures
from imputo.methods.contract import Completed, Estimates
from imputo.numerics import conditioning, mixture
from imputo.numerics.twins import shaped

cimport cython
from libc.math cimport INFINITY, exp, expm1, isnan, log, log1p, sqrt

from imputo.numerics.scalars cimport clip

cdef double DEGREES_OF_FREEDOM = mixture.DEGREES_OF_FREEDOM, LEAST_VARIANCE = mixture.LEAST_VARIANCE
cdef double LEAST_LOG_RESPONSIBILITY = mixture.LEAST_LOG_RESPONSIBILITY, LEAST_PIVOT = conditioning.LEAST_PIVOT
cdef double LEAST_FIRST_PROBABILITY = mixtures.LEAST_FIRST_PROBABILITY, LEAST_DOUBT = mixtures.LEAST_DOUBT
cdef double LARGEST_SCORE = encoding.LARGEST_SCORE
cdef Py_ssize_t TRANSFORMED = encoding.TRANSFORMED, UNTRANSFORMED = encoding.UNTRANSFORMED
cdef const double[::1] NODES = mixtures.NODES, WEIGHTS = mixtures.WEIGHTS

cdef enum:  # the entries of a `PowerTransform`
    POWER, SHIFT, UNIT, LOW, HIGH, LOW_IMAGE, HIGH_IMAGE, CENTRE, DEVIATION, ENTRIES

cdef enum:  # what is known of a missing feature
    MEAN, VARIANCE


cdef double forward(const double *table, double value) noexcept:
    cdef double positive = (value + table[SHIFT]) / table[UNIT], inside = clip(positive, table[LOW], table[HIGH])
    cdef double grown = expm1(table[POWER] * log(inside))
    return (grown / table[POWER] + (positive - inside) * (grown + 1) / inside - table[CENTRE]) / table[DEVIATION]


cdef double inverse(const double *table, double standard) noexcept:
    cdef double image = standard * table[DEVIATION] + table[CENTRE]
    cdef double inside = clip(image, table[LOW_IMAGE], table[HIGH_IMAGE])
    cdef double grown = max(inside * table[POWER], -1 + 1e-16)
    return exp(log1p(grown) / table[POWER]) * (1 + (image - inside) / (grown + 1)) * table[UNIT] - table[SHIFT]


@cython.boundscheck(False)
cdef double sweep(double[:, ::1] block) noexcept:
    """Does what `conditioning._sweep` does, on the lower triangle. A spare last row holds the pivot's."""
    cdef Py_ssize_t size = block.shape[1], spare = size, pivot, row, column
    cdef double log_determinant = 0, height, factor
    for pivot in range(size - 1):
        height = max(block[pivot, pivot], LEAST_PIVOT)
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


cdef class Twin:
    cdef const double[:, :, ::1] transforms, precisions
    cdef const double[:, ::1] means, codes, bounds
    cdef const double[::1] log_heights
    cdef const Py_ssize_t[::1] levels, starts, encodings, recipe_encodings, sizes, fit_counts
    cdef list rare_shares

    def __init__(self, member):
        own, fitted = member.encoding, member.mixture
        width, components, recipes = own.starts[len(own.levels)] + 1, sum(fitted.sizes), len(member.fit_counts)
        self.transforms = shaped(own.transforms.table[..., 0].transpose(1, 2, 0), 2, width, ENTRIES)
        self.codes, self.bounds = shaped(own.codes[..., 0], 2, width), shaped(own.bounds[..., 0], 2, width)
        self.precisions = shaped(fitted.precisions, components, width, width)
        self.means, self.log_heights = shaped(fitted.means, components, width), shaped(fitted.log_heights, components)
        self.encodings = shaped(fitted.encodings, components, dtype=np.intp)
        self.recipe_encodings = shaped(member.recipe_encodings, recipes, dtype=np.intp)
        self.levels, self.starts = np.array(own.levels, np.intp), np.array(own.starts, np.intp)
        self.sizes, self.fit_counts = np.array(fitted.sizes, np.intp), np.array(member.fit_counts, np.intp)
        self.rare_shares = []
        for overall, count in zip(own.frequencies, np.diff(own.starts)):
            self.rare_shares.append(None if overall is None else overall[count:] / overall[count:].sum())

    cdef Py_ssize_t encode(self, const double[:] row, double[:, ::1] encoded, Py_ssize_t[::1] missing) except -1:
        """Lists the missing features, and gives their count."""
        cdef Py_ssize_t count = 0, column, feature, kind
        cdef double cell, score
        for column in range(self.levels.shape[0]):
            cell = row[column]
            for feature in range(self.starts[column], self.starts[column + 1]):
                if isnan(cell):
                    missing[count] = feature
                    count += 1
                for kind in range(encoded.shape[0]):
                    if isnan(cell):
                        encoded[kind, feature] = cell
                    elif self.levels[column]:
                        encoded[kind, feature] = self.codes[0, feature] <= cell <= self.codes[1, feature]
                    else:
                        score = forward(&self.transforms[kind, feature, 0], cell)
                        encoded[kind, feature] = clip(score, -LARGEST_SCORE, LARGEST_SCORE)
        return count

    @cython.boundscheck(False)
    @cython.initializedcheck(False)
    cdef double condition(
        self, Py_ssize_t component, const double *encoded, Py_ssize_t[::1] missing, double[::1] deviations,
        double[:, ::1] block,
    ) noexcept:
        """Like `conditioning.condition`, it sweeps the `block`, and gives the log of its determinant."""
        cdef Py_ssize_t count = missing.shape[0], width = deviations.shape[0], place = 0, feature, other
        cdef double pull, distance = 0
        cdef const double *precisions
        for feature in range(width):
            deviations[feature] = 0 if isnan(encoded[feature]) else encoded[feature] - self.means[component, feature]
        for feature in range(width):
            pull, precisions = 0, &self.precisions[component, feature, 0]
            for other in range(width):
                pull += precisions[other] * deviations[other]
            distance += pull * deviations[feature]
            if place < count and missing[place] == feature:
                for other in range(place + 1):
                    block[place, other] = precisions[missing[other]]
                block[count, place] = pull
                place += 1
        block[count, count] = distance
        return sweep(block)

    cdef tuple posterior(self, double[:, ::1] encoded, Py_ssize_t[::1] missing):
        """Like `EStep.posterior`, it gives the moments, [recipes, features, 2], and each recipe's surprise."""
        cdef Py_ssize_t count = missing.shape[0], width = encoded.shape[1] - 1, components = self.means.shape[0]
        cdef Py_ssize_t recipes = self.fit_counts.shape[0], fit = 0, first = 0, recipe, component, place, feature, end
        cdef double[:, ::1] block = np.zeros((count + 2, count + 1))
        cdef double[:, :, ::1] given = np.empty((components, count, 2)), moments = np.zeros((recipes, width, 2))
        cdef double[::1] work = np.empty(2 * components + width), deviations = work[2 * components :]
        cdef double[::1] shares = work[:components], stretch = work[components : 2 * components]
        cdef double freedom = width - count + DEGREES_OF_FREEDOM, log_determinant, reach, greatest, total, share
        cdef double centre, square, surprise
        for component in range(components):
            log_determinant = self.condition(component, &encoded[self.encodings[component], 0], missing, deviations, block)
            reach = max(block[count, count], 0) + DEGREES_OF_FREEDOM
            shares[component] = self.log_heights[component] - (log_determinant + freedom * log(reach)) / 2
            stretch[component] = reach / (freedom - 2)
            for place in range(count):
                feature = missing[place]
                centre = self.means[component, feature] - block[count, place]
                given[component, place, MEAN] = clip(centre, self.bounds[0, feature], self.bounds[1, feature])
                given[component, place, VARIANCE] = -block[place, place] * stretch[component]
        surprises = []
        for recipe in range(recipes):
            surprise = 0
            for _ in range(self.fit_counts[recipe]):
                end, greatest, total = first + self.sizes[fit], -INFINITY, 0
                for component in range(first, end):
                    greatest = max(greatest, shares[component])
                for component in range(first, end):
                    shares[component] = exp(max(shares[component] - greatest, LEAST_LOG_RESPONSIBILITY))
                    total += shares[component]
                for component in range(first, end):
                    share = shares[component] / total / self.fit_counts[recipe]
                    surprise += share * stretch[component]
                    for place in range(count):
                        feature, centre = missing[place], given[component, place, MEAN]
                        moments[recipe, feature, MEAN] += share * centre
                        square = centre * centre + given[component, place, VARIANCE]
                        moments[recipe, feature, VARIANCE] += share * square
                first, fit = end, fit + 1
            surprises.append(surprise)
            for place in range(count):
                feature = missing[place]
                square = moments[recipe, feature, MEAN] ** 2
                moments[recipe, feature, VARIANCE] = max(moments[recipe, feature, VARIANCE] - square, LEAST_VARIANCE)
        return moments, surprises

    cdef double number(self, Py_ssize_t recipe, Py_ssize_t feature, double[:, :, ::1] moments, double *mean) except -1:
        """Sets one recipe's estimate, and gives its doubt."""
        cdef const double *table = &self.transforms[self.recipe_encodings[recipe], feature, 0]
        cdef double centre = moments[recipe, feature, MEAN], deviation = sqrt(moments[recipe, feature, VARIANCE])
        cdef double variance = 0
        mean[0] = 0
        for node in range(NODES.shape[0]):
            mean[0] += WEIGHTS[node] * inverse(table, centre + deviation * NODES[node])
        for node in range(NODES.shape[0]):
            variance += WEIGHTS[node] * (inverse(table, centre + deviation * NODES[node]) - mean[0]) ** 2
        return variance / self.transforms[UNTRANSFORMED, feature, UNIT] ** 2

    cdef double category(self, Py_ssize_t column, double[:, ::1] moments, double[::1] probabilities) except? -1:
        """Sets one recipe's probabilities, and gives its doubt."""
        cdef const double[::1] rare = self.rare_shares[column]
        cdef Py_ssize_t start = self.starts[column], width = self.starts[column + 1] - start, level
        cdef double others = 0, doubt = 1
        for level in range(width):
            others += moments[start + level, MEAN]
            probabilities[level + 1] = moments[start + level, MEAN]
        probabilities[0] = max(1 - others, LEAST_FIRST_PROBABILITY)
        cdef double total = probabilities[0] + others, last = probabilities[width]
        for level in range(probabilities.shape[0]):
            probabilities[level] = (probabilities[level] if level < width else last * rare[level - width]) / total
            doubt -= probabilities[level] ** 2
        return doubt

    def predict(self, batch):
        cdef const double[:, :] values = batch.values
        cdef const Py_ssize_t[:] rows = batch.rows, columns = batch.columns
        cdef Py_ssize_t width = self.means.shape[1], last = self.fit_counts.shape[0] - 1
        cdef Py_ssize_t row, cell, column, recipe, feature
        all_numbers, all_signals = np.empty((batch.number_count, last + 1)), np.empty((rows.shape[0], last + 2))
        batch.completed = Completed(np.empty((values.shape[0], width)), np.empty((values.shape[0], values.shape[1])))
        categories = {}
        for column, span in batch.spans.items():
            if self.levels[column]:
                categories[column] = np.empty((span.stop - span.start, last + 1, self.levels[column]))
        cdef double[:, ::1] numbers = all_numbers, signals = all_signals, encoded = np.zeros((2, width))
        cdef double[:, ::1] features = batch.completed.features, cells = batch.completed.cells, probabilities
        cdef Py_ssize_t[::1] missing = np.empty(width, np.intp)
        cdef double[:, :, ::1] moments
        cdef double doubt
        for row in range(values.shape[0]):
            moments, surprises = self.posterior(encoded, missing[: self.encode(values[row], encoded, missing)])
            for feature in range(width):
                features[row, feature] = encoded[TRANSFORMED, feature]
                if isnan(features[row, feature]):
                    features[row, feature] = moments[0, feature, MEAN]
            for column in range(values.shape[1]):
                feature = self.starts[column]
                cells[row, column] = values[row, column] if self.levels[column] else encoded[UNTRANSFORMED, feature]
            for cell in range(rows.shape[0]):
                if rows[cell] != row:
                    continue
                column, signals[cell, 0] = columns[cell], log(surprises[last])
                if self.levels[column]:
                    probabilities = categories[column][cell - batch.spans[column].start]
                for recipe in range(last + 1):
                    if self.levels[column]:
                        doubt = self.category(column, moments[recipe], probabilities[recipe])
                    else:
                        doubt = self.number(recipe, self.starts[column], moments, &numbers[cell, recipe])
                    signals[cell, recipe + 1] = log(doubt / <double>surprises[recipe] + LEAST_DOUBT)
        return Estimates(all_numbers[:, :last], {at: own[:, :last] for at, own in categories.items()}, all_signals)
