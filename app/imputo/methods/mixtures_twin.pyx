# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of what `Mixtures` does before and after the E-step."""

import numpy as np

from imputo.methods import encoding, mixtures
from imputo.methods.contract import Completed, Estimates
from imputo.numerics.twins import shaped

from libc.math cimport NAN, isnan
from libc.stddef cimport ptrdiff_t

from imputo.numerics.lanes cimport LANES, Lanes, aligned

cdef extern from "imputo/methods/mixtures_twin.h" nogil:
    ctypedef struct Transform:
        double unit

    void forward(Transform, Lanes, double, Lanes)
    void take_back(Transform, const double *, const double *, ptrdiff_t, Lanes, Lanes, Lanes *)

cdef double LEAST_FIRST_PROBABILITY = mixtures.LEAST_FIRST_PROBABILITY, LEAST_DOUBT = mixtures.LEAST_DOUBT
cdef double LARGEST_SCORE = encoding.LARGEST_SCORE
cdef Py_ssize_t TRANSFORMED = encoding.TRANSFORMED, UNTRANSFORMED = encoding.UNTRANSFORMED
cdef const double[::1] NODES = mixtures.NODES, WEIGHTS = mixtures.WEIGHTS


cdef class Twin:
    cdef const double[:, :, ::1] transforms
    cdef const double[:, ::1] codes
    cdef const Py_ssize_t[::1] levels, starts, recipe_encodings
    cdef list rare_shares, listed_levels

    def __init__(self, member):
        own, columns = member.encoding, len(member.encoding.levels)
        self.levels = levels = shaped(own.levels, columns, dtype=np.intp)
        self.starts = starts = shaped(own.starts, columns + 1, dtype=np.intp)
        self.recipe_encodings = kinds = shaped(member.recipe_encodings, len(member.fit_counts), dtype=np.intp)
        self.listed_levels = levels.tolist()
        widths, width = np.diff(starts), starts[columns] + 1
        fit_levels = np.where(levels, (0 < widths) & (widths < levels), widths == 1)
        if starts[0] or not fit_levels.all() or not np.isin(kinds, [TRANSFORMED, UNTRANSFORMED]).all():
            raise ValueError("An encoding's features do not fit its columns.")
        entries = sizeof(Transform) // sizeof(double)
        self.transforms = shaped(own.transforms.table[..., 0].transpose(1, 2, 0), 2, width, entries)
        self.codes, self.rare_shares = shaped(own.codes[..., 0], 2, width), []
        for overall, count, width in zip(own.frequencies, levels, widths, strict=True):
            self.rare_shares.append(shaped(overall, count)[width:] / overall[width:].sum() if count else None)

    cdef inline Transform transform(self, Py_ssize_t kind, Py_ssize_t feature) noexcept nogil:
        return (<const Transform *>&self.transforms[kind, feature, 0])[0]

    def encode(self, const double[:, :] values):
        cdef Py_ssize_t rows = values.shape[0], columns = self.levels.shape[0], spare = self.starts[columns]
        cdef Py_ssize_t start = 0, count, column, feature, kind, lane
        if values.shape[1] != columns:
            raise ValueError("The rows do not have the shape that an encoding reads.")
        found = np.empty((2, spare + 1, rows))
        cdef double[:, :, ::1] encoded = found
        cdef Lanes cells, scores
        with nogil:
            while start < rows:
                count = min(<Py_ssize_t>LANES, rows - start)
                for column in range(columns):
                    for lane in range(LANES):
                        cells[lane] = values[start + min(lane, count - 1), column]
                    for feature in range(self.starts[column], self.starts[column + 1]):
                        for kind in range(2):
                            if self.levels[column]:
                                self.indicate(feature, cells, count, scores)
                            else:
                                forward(self.transform(kind, feature), cells, LARGEST_SCORE, scores)
                            for lane in range(count):
                                encoded[kind, feature, start + lane] = scores[lane]
                for lane in range(count):
                    encoded[TRANSFORMED, spare, start + lane] = encoded[UNTRANSFORMED, spare, start + lane] = NAN
                start += count
        return found

    cdef void indicate(self, Py_ssize_t feature, Lanes cells, Py_ssize_t count, Lanes lit) noexcept nogil:
        for lane in range(count):
            lit[lane] = NAN if isnan(cells[lane]) else self.codes[0, feature] <= cells[lane] <= self.codes[1, feature]

    def completed(self, const double[:, :] values, const double[:, :, :] encoded, posterior):
        cdef Py_ssize_t rows = values.shape[0], width = encoded.shape[1], row, feature, column
        cdef const double[:, :, ::1] means = posterior.means
        found = Completed(np.empty((rows, width)), np.empty((rows, values.shape[1])))
        cdef double[:, ::1] features = found.features, cells = found.cells
        cdef double score
        with nogil:
            for row in range(rows):
                for feature in range(width):
                    score = encoded[TRANSFORMED, feature, row]
                    features[row, feature] = means[row, feature, 0] if isnan(score) else score
                for column in range(values.shape[1]):
                    score = encoded[UNTRANSFORMED, self.starts[column], row]
                    cells[row, column] = values[row, column] if self.levels[column] else score
        return found

    cdef void numbers(
        self, const Py_ssize_t[:] rows, const Py_ssize_t[:] columns, const double[:, :, ::1] all_means,
        const double[:, :, ::1] all_variances, double[:, ::1] found, double[:, ::1] signals, Lanes *points,
    ) noexcept nogil:
        """Sets each recipe's estimates, and in the signals after the first its doubts."""
        cdef Py_ssize_t start = 0, count, feature, recipe, lane, row
        cdef Lanes means, variances
        cdef double unit
        while start < found.shape[0]:
            count, feature = 1, self.starts[columns[start]]
            while count < LANES and start + count < found.shape[0] and columns[start + count] == columns[start]:
                count += 1
            unit = self.transform(UNTRANSFORMED, feature).unit
            for recipe in range(found.shape[1]):
                for lane in range(LANES):
                    row = rows[start + min(lane, count - 1)]
                    means[lane], variances[lane] = all_means[row, feature, recipe], all_variances[row, feature, recipe]
                own = self.transform(self.recipe_encodings[recipe], feature)
                take_back(own, &NODES[0], &WEIGHTS[0], NODES.shape[0], means, variances, points)
                for lane in range(count):
                    found[start + lane, recipe] = means[lane]
                    signals[start + lane, recipe + 1] = variances[lane] / (unit * unit)
            start += count

    cdef category(
        self, Py_ssize_t column, const Py_ssize_t[:] rows, const double[:, :, ::1] means, double[:, :] doubts
    ):
        """Gives each recipe's probabilities, and sets its doubts."""
        cdef const double[::1] rare = self.rare_shares[column]
        cdef Py_ssize_t start = self.starts[column], width = self.starts[column + 1] - start, cell, recipe, level
        found = np.empty((rows.shape[0], means.shape[2], self.levels[column]))
        cdef double[:, :, ::1] probabilities = found
        cdef double *own
        cdef double others, total, last
        with nogil:
            for cell in range(rows.shape[0]):
                for recipe in range(means.shape[2]):
                    own, others, doubts[cell, recipe] = &probabilities[cell, recipe, 0], 0, 1
                    for level in range(width):
                        own[level + 1] = means[rows[cell], start + level, recipe]
                        others += own[level + 1]
                    own[0] = max(1 - others, LEAST_FIRST_PROBABILITY)
                    total, last = own[0] + others, own[width]
                    for level in range(probabilities.shape[2]):
                        own[level] = (own[level] if level < width else last * rare[level - width]) / total
                        doubts[cell, recipe] -= own[level] * own[level]
        return found

    def estimates(self, batch, posterior):
        cdef const Py_ssize_t[:] rows = batch.rows, columns = batch.columns
        cdef const double[:, :, ::1] means = posterior.means, variances = posterior.variances
        cdef const double[:, ::1] surprise = posterior.surprise
        cdef Py_ssize_t last = self.recipe_encodings.shape[0] - 1, cell, recipe
        if batch.levels != self.listed_levels:
            raise ValueError("An encoding does not fit the rows' schema.")
        all_numbers, all_signals = np.empty((batch.number_count, last + 1)), np.empty((rows.shape[0], last + 2))
        cdef double[:, ::1] numbers = all_numbers, signals = all_signals
        cdef double[::1] room = np.empty(LANES * (NODES.shape[0] + 1))
        categories = {}
        for column, span in batch.spans.items():
            if self.listed_levels[column]:
                categories[column] = self.category(column, batch.rows[span], means, all_signals[span, 1:])[:, :last]
        with nogil:
            self.numbers(rows, columns, means, variances, numbers, signals, aligned(&room[0]))
            for cell in range(rows.shape[0]):
                signals[cell, 0] = surprise[rows[cell], last]
                for recipe in range(last + 1):
                    signals[cell, recipe + 1] = signals[cell, recipe + 1] / surprise[rows[cell], recipe] + LEAST_DOUBT
        return Estimates(all_numbers[:, :last], categories, np.log(all_signals, out=all_signals))
