# cython: boundscheck=False, cdivision=True, infer_types=True, initializedcheck=False, wraparound=False
"""The twin of `PredictiveDistribution`. A column's cells go into lanes, for predictive_twin.h."""

import numpy as np

from imputo.calibration import categories, domain as domains, error_distribution, error_network, features, predictive
from imputo.numerics.twins import shaped

from libc.math cimport ceil, exp, fabs, floor, isfinite, log, pow, rint
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from imputo.numerics.lanes cimport LANES, Lanes, aligned, within

cdef extern from "imputo/calibration/predictive_twin.h" nogil:
    ctypedef struct Range:
        double low, high

    ctypedef struct Network:
        ptrdiff_t copies, features, units, outputs
        const double *by_feature
        const double *by_column
        const double *second
        const double *last

    ctypedef struct Errors:
        ptrdiff_t count, parts
        Lanes *copies
        Lanes scale, mass, dominant

    Range LOGIT_RANGE, LOG_WIDTH_RANGE, LOG_SCALE_RANGE
    double TAIL_START, LEAST_CHANCE, NORMAL_WIDTH, LARGEST_SQUEEZED, LARGEST_ACTIVATION

    void finish_features(Lanes *, ptrdiff_t, const double *, ptrdiff_t, const double *, const double *, double)
    void run_network(Network *, Lanes *, Lanes *, Lanes *)
    void distribute(Errors *, Lanes *, double, double, Lanes)
    void smooth_below(Errors *, Lanes, Lanes)
    void bounded_mean(Errors *, Lanes *, Lanes *, const double *, ptrdiff_t, Lanes)
    void tabulate(Errors *, const double *, ptrdiff_t, Lanes *)
    void quantile(Errors *, Lanes, Lanes, const double *, ptrdiff_t, Lanes *, Lanes)

LOGIT_RANGE.low, LOGIT_RANGE.high = error_network.LOGIT_RANGE
LOG_WIDTH_RANGE.low, LOG_WIDTH_RANGE.high = error_network.LOG_WIDTH_RANGE
LOG_SCALE_RANGE.low, LOG_SCALE_RANGE.high = error_network.LOG_SCALE_RANGE
TAIL_START, LEAST_CHANCE = error_distribution.TAIL_START, error_distribution.LEAST_CHANCE
NORMAL_WIDTH, LARGEST_SQUEEZED = error_distribution.NORMAL_WIDTH, error_distribution.LARGEST_SQUEEZED
LARGEST_ACTIVATION = error_network.LARGEST_ACTIVATION
cdef double SLACK = domains.SLACK, FAR = domains.FAR, DOUBT_OUTSIDE = predictive.DOUBT_OUTSIDE
cdef double NEARNESS = features.NEARNESS, LEAST_DISAGREEMENT = features.LEAST_DISAGREEMENT
cdef double NUMBER_LIMIT = error_network.FEATURE_LIMIT, CATEGORY_LIMIT = categories.FEATURE_LIMIT
cdef double LEAST_PROBABILITY = categories.LEAST_PROBABILITY, TRUST_HALVES_AT = categories.TRUST_HALVES_AT
cdef (double, double) LOG_SHARPNESS_RANGE = categories.LOG_SHARPNESS_RANGE
cdef const double[::1] GRID = error_distribution.GRID, NODES = error_distribution.NODES

cdef enum:
    OWN_FEATURES = 6  # of a number, before its signals

cdef struct Domain:
    double low, high, fill_step, tolerance, step, has_dominant, dominant, least, median
    double deviation, resolution, typical_error, low_margin, high_margin
    double low_edge, high_edge, passes_low, passes_high, holds_fill
    const double *levels
    Py_ssize_t level_count

cdef struct Block:  # up to LANES cells of one column, of which the last fills the lanes that are left
    Py_ssize_t start, count, column
    Domain domain
    Errors errors
    Lanes centre, excess, mean, before_mass
    Lanes first_level, last_level  # at which the distribution is truncated
    Lanes *table  # of the logits on the grid, or NULL


cdef double allowed(double value, double step, Domain *domain) noexcept nogil:
    cdef double lower, upper
    if step > 0:
        value = rint(value * (1 / step)) / (1 / step)
    for index in range(1, domain.level_count):
        lower, upper = domain.levels[index - 1], domain.levels[index]
        if lower < value < upper:
            value = upper if value > (lower + upper) / 2 else lower
    return within(value, domain.low, domain.high)


cdef (double, double) span(double low, double high, Domain *domain) noexcept nogil:
    cdef double slack = SLACK * domain.deviation, far = FAR * domain.deviation, lower, upper, per_unit
    low, high = low - slack, high + slack
    cdef double start = low, end = high
    if domain.step > 0:
        per_unit = 1 / domain.step
        start, end = (ceil(low * per_unit) - 0.5) / per_unit, (floor(high * per_unit) + 0.5) / per_unit
    for index in range(1, domain.level_count):
        lower, upper = domain.levels[index - 1], domain.levels[index]
        if lower < low <= upper:
            start = (lower + upper) / 2
        if lower <= high < upper:
            end = (lower + upper) / 2
    if start <= domain.low and not domain.passes_low:
        start -= far
    if end >= domain.high and not domain.passes_high:
        end += far
    return start, end


cdef double nearness_to_bound(double value, Domain *domain) noexcept nogil:
    cdef double nearness = 0
    if domain.low_margin > 0:
        nearness = max(nearness, (domain.low_margin - (value - domain.low)) / domain.low_margin)
    if domain.high_margin > 0:
        nearness = max(nearness, (domain.high_margin - (domain.high - value)) / domain.high_margin)
    return nearness


cdef (double, double) holding(double low, double high, double fill, Domain *domain) noexcept nogil:
    cdef double start = min(low, fill), end = max(high, fill)
    cdef bint is_bounded = start <= domain.low or end >= domain.high or domain.passes_low + domain.passes_high > 0
    if domain.holds_fill > 0 and (is_bounded or low == high):
        return start, end
    return low, high


cdef double interpolate(double at, const double[::1] knots, const double[::1] heights) noexcept nogil:
    cdef Py_ssize_t right = 0, index
    for index in range(knots.shape[0]):
        right += knots[index] <= at
    if right == 0 or right == knots.shape[0]:
        return heights[max(0, right - 1)]
    cdef double share = (at - knots[right - 1]) / (knots[right] - knots[right - 1])
    return heights[right - 1] + (heights[right] - heights[right - 1]) * share


cdef void as_errors(Block *block, double value, Lanes errors) noexcept nogil:
    for lane in range(LANES):
        errors[lane] = (value - block.centre[lane]) / block.domain.typical_error


cdef void below(Block *block, Lanes errors, Lanes chances) noexcept nogil:
    smooth_below(&block.errors, errors, chances)
    for lane in range(LANES):
        chances[lane] += block.errors.mass[lane] * (block.errors.dominant[lane] <= errors[lane])


cdef void truncate(Block *block) noexcept nogil:
    cdef Lanes errors, chances
    for lane in range(LANES):
        block.first_level[lane], block.last_level[lane] = 0, 1
    if isfinite(block.domain.low_edge):
        as_errors(block, block.domain.low_edge, errors)
        below(block, errors, chances)
        for lane in range(LANES):
            block.first_level[lane] = fading(block.excess[lane]) * chances[lane]
    if isfinite(block.domain.high_edge):
        as_errors(block, block.domain.high_edge, errors)
        below(block, errors, chances)
        for lane in range(LANES):
            block.last_level[lane] = 1 - fading(block.excess[lane]) * (1 - chances[lane])


cdef inline double fading(double excess) noexcept nogil:
    return exp(-excess) if excess else 1


cdef bint is_near_a_bound(Block *block) noexcept nogil:
    for lane in range(block.count):
        if nearness_to_bound(block.centre[lane], &block.domain):
            return True
    return False


cdef void move_means_off_bounds(Block *block) noexcept nogil:
    cdef Lanes[2] edges, bounds
    cdef Lanes shift
    as_errors(block, block.domain.low_edge, edges[0])
    as_errors(block, block.domain.high_edge, edges[1])
    as_errors(block, block.domain.low, bounds[0])
    as_errors(block, block.domain.high, bounds[1])
    bounded_mean(&block.errors, edges, bounds, &NODES[0], NODES.shape[0], shift)
    for lane in range(block.count):
        nearness = nearness_to_bound(block.centre[lane], &block.domain)
        if nearness:
            block.mean[lane] += nearness * block.domain.typical_error * shift[lane]


cdef class Cells:
    """What calibration reads of a batch's cells."""

    cdef const Py_ssize_t[:] columns
    cdef const double[:, :] numbers, signals
    cdef const double[:] gap_share, excess

    def __init__(self, distribution, Py_ssize_t columns):
        batch, estimates = distribution.batch, distribution.estimates
        if len(batch.levels) != columns:
            raise ValueError("Calibration does not fit the rows' schema.")
        self.columns, self.gap_share, self.excess = batch.columns, batch.gap_share, distribution.excess
        self.numbers, self.signals = estimates.numbers, estimates.signals
        if self.numbers.shape[0] != batch.number_count or self.signals.shape[0] != self.columns.shape[0]:
            raise ValueError("The estimates do not have the shape of the cells.")


cdef class Twin:
    cdef const double[:, :, ::1] weights, steps, by_feature, by_column, second, last
    cdef const double[:, ::1] domains, means, levels
    cdef const double[::1] deviations, stated, actual
    cdef double few_share, many_share
    cdef list categories
    cdef bint has_numbers

    def __init__(self, calibration):
        own, numbers, table = calibration.blend, calibration.numbers, calibration.domains
        self.weights, columns = np.stack([own.few_gaps, own.many_gaps], 1), len(own.few_gaps)
        self.few_share, self.many_share, self.has_numbers = own.few_share, own.many_share, bool(numbers)
        self.categories = []
        for own in calibration.categories:
            self.categories.append(own and (own, np.array([own.mean, own.deviation, own.slopes], float)))
        self.domains = shaped(table.table.T, columns, len(domains.COLUMN_FIELDS))
        self.levels = shaped(table.levels.T, columns, len(table.levels))
        self.steps = shaped(table.steps.swapaxes(0, 1), columns, 2, table.steps.shape[2])
        if numbers:
            network, width = numbers.network, len(numbers.deviations)
            copies, units, outputs = network.last.shape
            self.means, self.deviations = shaped(numbers.means, columns, width), shaped(numbers.deviations, width)
            self.stated, self.actual = numbers.stated, shaped(numbers.actual, max(1, len(numbers.stated)))
            self.by_feature = shaped(network.by_feature.mT, copies, units + outputs, width)
            bias = np.pad(shaped(network.bias, copies, 1, outputs), [(0, 0), (0, 0), (units, 0)])
            self.by_column = shaped((network.by_column + bias).swapaxes(0, 1), columns, copies, units + outputs)
            self.second = shaped(network.second.mT, copies, units, units)
            self.last = shaped(network.last.mT, copies, 3 * (outputs // 3) + 2, units)

    cdef (double, double) blend(
        self, Py_ssize_t column, const double *estimates, Py_ssize_t stride, double gap_share
    ) noexcept nogil:
        """Gives the estimates' weighted sum, and their variance."""
        cdef double along = within((gap_share - self.few_share) / (self.many_share - self.few_share), 0, 1)
        cdef double blended = 0, mean = 0, variance = 0, weight
        cdef Py_ssize_t count = self.weights.shape[2], index
        for index in range(count):
            weight = self.weights[column, 0, index] * (1 - along) + self.weights[column, 1, index] * along
            blended += weight * estimates[index * stride]
            mean += estimates[index * stride]
        mean /= count
        for index in range(count):
            variance += (estimates[index * stride] - mean) * (estimates[index * stride] - mean)
        return blended, variance / count

    cdef double[::1] room_for(self, Cells cells):
        """Checks the shapes that `advance` trusts."""
        if not cells.numbers.shape[0]:
            return np.empty(LANES)
        if not (
            self.has_numbers
            and cells.numbers.shape[1] == self.weights.shape[2]
            and cells.signals.shape[1] + OWN_FEATURES == self.deviations.shape[0]
        ):
            raise ValueError("The estimates do not have the shape that calibration reads.")
        cdef Py_ssize_t copies = self.last.shape[0], outputs = self.last.shape[1], units = self.last.shape[2]
        return np.empty(LANES * (1 + self.deviations.shape[0] + (2 * copies + 1) * outputs + 2 * units))

    cdef void describe(self, Block *block, Cells cells, Lanes *inputs) noexcept nogil:
        """Sets the centres, and the features as `NumberCells` has them."""
        cdef Domain *domain = &block.domain
        cdef double unit = domain.typical_error, centre, disagreement
        cdef Py_ssize_t column = block.column, stride = cells.numbers.strides[1] // sizeof(double), lane, cell, signal
        for lane in range(LANES):
            cell = block.start + min(lane, block.count - 1)
            centre, disagreement = self.blend(column, &cells.numbers[cell, 0], stride, cells.gap_share[cell])
            centre = within(centre, domain.low, domain.high)
            block.centre[lane], block.mean[lane], block.excess[lane] = centre, centre, cells.excess[cell]
            block.errors.dominant[lane] = (domain.dominant - centre) / unit
            inputs[0][lane] = (centre - domain.median) / domain.deviation
            inputs[1][lane] = NEARNESS * (centre - domain.least) / unit
            inputs[2][lane] = NEARNESS * fabs(block.errors.dominant[lane]) * domain.has_dominant
            inputs[3][lane], inputs[4][lane] = centre, cells.gap_share[cell]
            inputs[5][lane] = disagreement / (unit * unit) + LEAST_DISAGREEMENT
            for signal in range(cells.signals.shape[1]):
                inputs[OWN_FEATURES + signal][lane] = cells.signals[cell, signal]
        finish_features(
            inputs, self.deviations.shape[0], &self.steps[column, 0, 0], self.steps.shape[2], &self.means[column, 0],
            &self.deviations[0], NUMBER_LIMIT,
        )

    cdef bint advance(
        self, Block *block, Cells cells, Lanes *room, bint needs_means, bint needs_quantiles
    ) noexcept nogil:
        """Works out the distributions of the next numeric cells, and says whether there were any."""
        cdef Py_ssize_t start = block.start + block.count, count = 1, end = cells.numbers.shape[0]
        if start == end:
            return False
        cdef Py_ssize_t column = cells.columns[start]
        while count < LANES and start + count < end and cells.columns[start + count] == column:
            count += 1
        block.start, block.count, block.column, block.table = start, count, column, NULL
        memcpy(&block.domain, &self.domains[column, 0], self.domains.shape[1] * sizeof(double))
        block.domain.levels, block.domain.level_count = &self.levels[column, 0], self.levels.shape[1]
        cdef Network network = Network(
            self.last.shape[0], self.deviations.shape[0], self.last.shape[2], self.last.shape[1],
            &self.by_feature[0, 0, 0], &self.by_column[column, 0, 0], &self.second[0, 0, 0], &self.last[0, 0, 0],
        )
        cdef Lanes *outputs = room + network.features
        cdef Lanes no_excess
        block.errors.count, block.errors.parts = network.copies, network.outputs // 3
        block.errors.copies = outputs + network.copies * network.outputs
        self.describe(block, cells, room)
        run_network(&network, room, outputs, block.errors.copies + network.copies * network.outputs)
        if needs_means and is_near_a_bound(block):
            memset(no_excess, 0, sizeof(Lanes))
            distribute(&block.errors, outputs, block.domain.has_dominant, 0, no_excess)
            move_means_off_bounds(block)
        doubt = DOUBT_OUTSIDE * block.domain.deviation / block.domain.typical_error
        distribute(&block.errors, outputs, block.domain.has_dominant, doubt, block.excess)
        truncate(block)
        if needs_quantiles:
            smooth_below(&block.errors, block.errors.dominant, block.before_mass)
        return True

    cdef void values_at(self, Block *block, const double *levels, Py_ssize_t stride, Lanes values) noexcept nogil:
        cdef Domain *domain = &block.domain
        cdef Lanes stated, errors
        for lane in range(LANES):
            level = interpolate(levels[stride * min(<Py_ssize_t>lane, block.count - 1)], self.actual, self.stated)
            stated[lane] = block.first_level[lane] + level * (block.last_level[lane] - block.first_level[lane])
        quantile(&block.errors, block.before_mass, stated, &GRID[0], GRID.shape[0], block.table, errors)
        for lane in range(LANES):
            value = block.centre[lane] + domain.typical_error * errors[lane]
            if fabs(value - domain.dominant) < SLACK * domain.deviation * domain.has_dominant:
                value = domain.dominant
            values[lane] = allowed(value, domain.step, domain)

    cdef void chances_right(self, Block *block, Lanes fills, double *found) noexcept nogil:
        cdef Domain *domain = &block.domain
        cdef Lanes[2] errors, chances
        cdef double start, end
        for lane in range(LANES):
            start, end = span(fills[lane] - domain.tolerance, fills[lane] + domain.tolerance, domain)
            errors[0][lane] = (start - block.centre[lane]) / domain.typical_error
            errors[1][lane] = (end - block.centre[lane]) / domain.typical_error
        below(block, errors[0], chances[0])
        below(block, errors[1], chances[1])
        for lane in range(block.count):
            start = 0 if domain.passes_low else block.first_level[lane]
            end = 1 if domain.passes_high else block.last_level[lane]
            for side in range(2):
                level = within((chances[side][lane] - start) / max(end - start, LEAST_CHANCE), 0, 1)
                chances[side][lane] = interpolate(level, self.stated, self.actual)
            found[lane] = within(chances[1][lane] - chances[0][lane], 0, 1)

    def quantiles(self, distribution, all_levels, wanted_columns):
        cdef Cells cells = Cells(distribution, self.weights.shape[0])
        cdef const double[:, ::1] levels = shaped(all_levels, len(all_levels), cells.numbers.shape[0])
        cdef const unsigned char[::1] is_wanted = shaped(wanted_columns, self.weights.shape[0], dtype=np.uint8)
        found = np.full((levels.shape[0], levels.shape[1]), np.nan)
        cdef double[:, ::1] quantiles = found
        cdef double[::1] room = self.room_for(cells), table = np.empty(LANES * (1 + GRID.shape[0]))
        cdef bint has_many = levels.shape[0] * np.log2(GRID.shape[0]) > GRID.shape[0]
        cdef Block block
        cdef Lanes values
        block.start = block.count = 0
        with nogil:
            while self.advance(&block, cells, aligned(&room[0]), False, True):
                if not is_wanted[block.column]:
                    continue
                if has_many:  # Their bisections would visit more points than the grid has.
                    block.table = aligned(&table[0])
                    tabulate(&block.errors, &GRID[0], GRID.shape[0], block.table)
                for index in range(levels.shape[0]):
                    self.values_at(&block, &levels[index, block.start], 1, values)
                    memcpy(&quantiles[index, block.start], values, block.count * sizeof(double))
        return found

    cdef category(self, Py_ssize_t column, const double[:, :, :] estimates, Cells cells, Py_ssize_t start):
        own, scaling = self.categories[column]
        cdef const double[:, ::1] table = scaling
        cdef Py_ssize_t levels = estimates.shape[2], stride = estimates.strides[1] // sizeof(double), cell, level, index
        if estimates.shape[1] != self.weights.shape[2] or table.shape[1] != 2 + cells.signals.shape[1]:
            raise ValueError("The estimates do not have the shape that calibration reads.")
        found = np.empty((estimates.shape[0], levels))
        cdef double[:, ::1] probabilities = found
        cdef double log_sharpness = own.log_sharpness, most_trust = own.trust, disagreement, variance, greatest, total
        cdef double feature
        cdef double *chances
        with nogil:
            for cell in range(start, start + estimates.shape[0]):
                chances, gap_share = &probabilities[cell - start, 0], cells.gap_share[cell]
                disagreement, greatest, total, free = 0, 0, 0, log_sharpness
                for level in range(levels):
                    chances[level], variance = self.blend(column, &estimates[cell - start, 0, level], stride, gap_share)
                    disagreement, greatest = disagreement + variance, max(greatest, chances[level])
                for index in range(table.shape[1]):
                    if index < 2:
                        feature = log(disagreement + LEAST_DISAGREEMENT) if index else gap_share
                    else:
                        feature = cells.signals[cell, index - 2]
                    feature = (feature - table[0, index]) / table[1, index]
                    free += within(feature, -CATEGORY_LIMIT, CATEGORY_LIMIT) * table[2, index]
                sharpness = exp(within(free, LOG_SHARPNESS_RANGE[0], LOG_SHARPNESS_RANGE[1]))
                for level in range(levels):
                    chances[level] = pow(max(chances[level], LEAST_PROBABILITY) / greatest, sharpness)
                    total += chances[level]
                trust = most_trust / (1 + cells.excess[cell] / TRUST_HALVES_AT)
                for level in range(levels):
                    chances[level] = trust * chances[level] / total + (1 - trust) / levels
        return found

    def fills(self, distribution, list ends, bint median):
        batch, probabilities = distribution.batch, {}
        cdef Cells cells = Cells(distribution, self.weights.shape[0])
        count, numbers = cells.columns.shape[0], cells.numbers.shape[0]
        found = predictive.Fills(np.empty(count), np.empty(count), np.empty((numbers, len(ends))), probabilities)
        cdef double[::1] fill = found.fill, certainty = found.certainty, room = self.room_for(cells)
        cdef double[:, ::1] intervals = found.intervals
        cdef const double[:, ::1] chances
        cdef Py_ssize_t start, cell, level
        for column, estimates in distribution.estimates.categories.items():
            start = batch.spans[column].start
            if len(estimates) != batch.spans[column].stop - start:
                raise ValueError("The estimates do not have the shape of the cells.")
            chances = probabilities[column] = self.category(column, estimates, cells, start)
            for cell in range(chances.shape[0]):
                fill[start + cell], certainty[start + cell] = 0, chances[cell, 0]
                for level in range(chances.shape[1]):
                    if chances[cell, level] > certainty[start + cell]:
                        fill[start + cell], certainty[start + cell] = level, chances[cell, level]
        cdef bint has_ends = bool(ends)
        cdef double half = 0.5, low_level = ends[0] if ends else 0, high_level = ends[1] if ends else 0
        cdef Block block
        cdef Lanes values, low, high
        block.start = block.count = 0
        with nogil:
            while self.advance(&block, cells, aligned(&room[0]), not median, median or has_ends):
                if median:
                    self.values_at(&block, &half, 0, block.mean)
                for lane in range(LANES):
                    values[lane] = allowed(block.mean[lane], block.domain.fill_step, &block.domain)
                memcpy(&fill[block.start], values, block.count * sizeof(double))
                self.chances_right(&block, values, &certainty[block.start])
                if has_ends:
                    self.values_at(&block, &low_level, 0, low)
                    self.values_at(&block, &high_level, 0, high)
                    for cell in range(block.count):
                        interval = holding(low[cell], high[cell], values[cell], &block.domain)
                        intervals[block.start + cell, 0], intervals[block.start + cell, 1] = interval
        return found
