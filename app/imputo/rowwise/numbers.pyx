# cython: cdivision=True, wraparound=False
"""What `Forecast.fills` says of a number."""

import numpy as np

from imputo.uncertainty import domain as domains, errors, numbers

from libc.math cimport asinh, ceil, exp, fabs, floor, hypot, log, rint, sinh, sqrt, tanh

from imputo.rowwise.scalars cimport clip

cdef enum:  # the sizes of arrays on the stack
    COPIES = 3
    COMPONENTS = 3
    HIDDEN_UNITS = 32
    OUTPUTS = 11

if (COPIES, COMPONENTS, HIDDEN_UNITS) != (numbers.COPIES, numbers.COMPONENTS, numbers.HIDDEN_UNITS):
    raise RuntimeError("The error network's sizes differ from those in numbers.pyx.")

cdef double TAIL_START = errors.TAIL_START
cdef const double[::1] GRID = errors.GRID
cdef int LOGITS = numbers.LOGITS.start, LOCATIONS = numbers.LOCATIONS.start, LOG_WIDTHS = numbers.LOG_WIDTHS.start
cdef (double, double) LOGIT_RANGE = numbers.LOGIT_RANGE
cdef (double, double) LOG_WIDTH_RANGE = numbers.LOG_WIDTH_RANGE
cdef (double, double) LOG_SCALE_RANGE = numbers.LOG_SCALE_RANGE

cdef struct Domain:
    double low, high, whole, tolerance, step, has_dominant, dominant, least, median, spread, resolution, typical_error

cdef struct Copy:
    double scale, mass
    double[COMPONENTS] weights, locations, widths

cdef struct Errors:
    Copy[COPIES] copies
    double scale, mass, dominant  # the first two are means over the copies


cdef double exp_within(double value, (double, double) ends) noexcept:
    return exp(clip(value, ends[0], ends[1]))


cdef Copy copy_from(const double *outputs, Domain *domain, double excess) noexcept:
    """`errors_from` and `Errors.widened`."""
    cdef Copy copy
    cdef double own_scale = exp_within(outputs[OUTPUTS - 1], LOG_SCALE_RANGE)
    copy.scale = hypot(own_scale, 0.7 * excess * domain.spread / domain.typical_error)
    copy.mass = exp_within(outputs[LOGITS + COMPONENTS], LOGIT_RANGE) * domain.has_dominant * exp(-excess)
    cdef double kept = own_scale / copy.scale, total = copy.mass, added = 0.55 * sqrt(max(0, 1 - kept * kept))
    for part in range(COMPONENTS):
        copy.weights[part] = exp_within(outputs[LOGITS + part], LOGIT_RANGE)
        copy.locations[part] = outputs[LOCATIONS + part] * kept
        copy.widths[part] = hypot(exp_within(outputs[LOG_WIDTHS + part], LOG_WIDTH_RANGE) * kept, added)
        total += copy.weights[part]
    for part in range(COMPONENTS):
        copy.weights[part] /= total
    copy.mass /= total
    return copy


cdef double smooth_below(Errors *cell, double error) noexcept:
    cdef double below = 0, squeezed
    cdef Copy *copy
    for index in range(COPIES):
        copy = &cell.copies[index]
        squeezed = TAIL_START * asinh(error / (TAIL_START * copy.scale))
        for part in range(COMPONENTS):
            below += copy.weights[part] * (tanh((squeezed - copy.locations[part]) / copy.widths[part] / 2) + 1)
    return below / 2 / COPIES


cdef double logit(Errors *cell, double chance) noexcept:
    chance = max(chance, 1e-13)
    return log(chance / max(1 - cell.mass - chance, 1e-13))


cdef double logit_at(Errors *cell, Py_ssize_t point):
    return logit(cell, smooth_below(cell, cell.scale * sinh(GRID[point])))


cdef double quantile(Errors *cell, double level):
    """As `Errors.quantile`, but it bisects the grid."""
    cdef double in_mass = max(0, level - smooth_below(cell, cell.dominant))
    if 0 < in_mass < cell.mass:
        return cell.dominant
    cdef double wanted = logit(cell, level - min(in_mass, cell.mass))
    cdef Py_ssize_t low = 0, high = GRID.shape[0] - 1, middle
    while high - low > 1:
        middle = (low + high) // 2
        if logit_at(cell, middle) < wanted:
            low = middle
        else:
            high = middle
    cdef double start = logit_at(cell, low)
    cdef double share = clip((wanted - start) / (logit_at(cell, high) - start + 1e-12), 0, 1)
    return cell.scale * sinh(GRID[low] * (1 - share) + GRID[high] * share)


cdef double interpolate(double at, const double[::1] knots, const double[::1] heights):
    cdef Py_ssize_t right = 0
    while right < knots.shape[0] and knots[right] <= at:
        right += 1
    if right == 0 or right == knots.shape[0]:
        return heights[max(0, right - 1)]
    cdef double share = (at - knots[right - 1]) / (knots[right] - knots[right - 1])
    return heights[right - 1] + (heights[right] - heights[right - 1]) * share


cdef void add_times(double *sums, const double *weights, double factor, int count) noexcept:
    for index in range(count):
        sums[index] += factor * weights[index]


cdef class RowNumbers:
    cdef const double[:, :, ::1] steps, by_feature, by_column, second, last, bias
    cdef const double[:, ::1] centres
    cdef const double[::1] spread, stated, actual
    cdef list domains

    def __init__(self, column_domains, calibration):
        def plain(array):
            return np.ascontiguousarray(array, float)

        network = calibration.network
        self.domains = [domains.Domain(*column)._asdict() for column in column_domains.table.T.tolist()]
        self.steps = plain(column_domains.steps)
        self.centres, self.spread = plain(calibration.centres), plain(calibration.spread)
        self.stated, self.actual = plain(calibration.stated), plain(calibration.actual)
        self.by_feature, self.by_column = plain(network.by_feature), plain(network.by_column)
        self.second, self.last, self.bias = plain(network.second), plain(network.last), plain(network.bias)

    cdef list features(self, Py_ssize_t column, Domain *domain, double centre, list members, double gap_share):
        """Those that `NumberCells.of` puts before the signals."""
        cdef double unit = domain.typical_error, mean = 0, disagreement = 0, rank = 0, member
        for (member,) in members:
            mean += member / len(members)
        for (member,) in members:
            disagreement += ((member - mean) / unit) ** 2 / len(members)
        for step in range(self.steps.shape[2]):
            rank += clip((centre - self.steps[0, column, step]) * self.steps[1, column, step], 0, 1)
        return [
            asinh((centre - domain.median) / domain.spread),
            asinh(10 * (centre - domain.least) / unit),
            asinh(10 * fabs(domain.dominant - centre) / unit * domain.has_dominant),
            rank / self.steps.shape[2],
            gap_share,
            log(disagreement + 1e-4),
        ]

    cdef Copy run(self, int copy, Py_ssize_t column, Domain *domain, list features, double excess):
        """One copy of the `ErrorNetwork`."""
        cdef double[HIDDEN_UNITS + OUTPUTS] entry
        cdef double[HIDDEN_UNITS] second
        cdef double *outputs = &entry[HIDDEN_UNITS]
        cdef double standard
        cdef Py_ssize_t index
        for index in range(HIDDEN_UNITS + OUTPUTS):
            entry[index] = self.by_column[copy, column, index]
        for index in range(len(features)):
            standard = clip((<double>features[index] - self.centres[column, index]) / self.spread[index], -5, 5)
            add_times(entry, &self.by_feature[copy, index, 0], standard, HIDDEN_UNITS + OUTPUTS)
        for index in range(HIDDEN_UNITS):
            second[index] = 0
        for index in range(HIDDEN_UNITS):
            add_times(second, &self.second[copy, index, 0], clip(entry[index], 0, 1e6), HIDDEN_UNITS)
        for index in range(HIDDEN_UNITS):
            add_times(outputs, &self.last[copy, index, 0], clip(second[index], 0, 1e6), OUTPUTS)
        add_times(outputs, &self.bias[copy, 0, 0], 1, OUTPUTS)
        return copy_from(outputs, domain, excess)

    cdef double value_at(self, double level, Errors *cell, Domain *domain, double centre):
        """`NumberForecast.quantiles`."""
        cdef double value = centre + domain.typical_error * quantile(cell, interpolate(level, self.actual, self.stated))
        if fabs(value - domain.dominant) < 1e-9 * domain.spread * domain.has_dominant:
            value = domain.dominant
        return clip(rint(value) if domain.step else value, domain.low, domain.high)

    cdef double chance_below(self, double value, Errors *cell, Domain *domain, double centre):
        cdef double error = (value - centre) / domain.typical_error
        return interpolate(smooth_below(cell, error) + cell.mass * (cell.dominant <= error), self.stated, self.actual)

    cdef double chance_right(self, double fill, Errors *cell, Domain *domain, double centre):
        cdef double slack = 1e-9 * domain.spread, far = 1e4 * domain.spread
        cdef double start = fill - domain.tolerance - slack, end = fill + domain.tolerance + slack
        if domain.step:
            start, end = ceil(start) - 0.5, floor(end) + 0.5
        start, end = start - far * (start <= domain.low), end + far * (end >= domain.high)
        return clip(self.chance_below(end, cell, domain, centre) - self.chance_below(start, cell, domain, centre), 0, 1)

    def fill(
        self, Py_ssize_t column, list members, list weights, list signals, double gap_share, double excess, level,
        bint median,
    ):
        cdef Domain domain = self.domains[column]
        cdef Errors cell
        cdef double centre = 0, member, weight, fill
        for (member,), weight in zip(members, weights):
            centre += weight * member
        centre = clip(centre, domain.low, domain.high)
        features = self.features(column, &domain, centre, members, gap_share) + signals
        cell.scale, cell.mass, cell.dominant = 0, 0, (domain.dominant - centre) / domain.typical_error
        for copy in range(COPIES):
            cell.copies[copy] = self.run(copy, column, &domain, features, excess)
            cell.scale += cell.copies[copy].scale / COPIES
            cell.mass += cell.copies[copy].mass / COPIES
        fill = self.value_at(0.5, &cell, &domain, centre) if median else centre
        fill = clip(rint(fill) if domain.whole else fill, domain.low, domain.high)
        ends = [(1 - level) / 2, (1 + level) / 2] if level else []
        interval = [self.value_at(end, &cell, &domain, centre) for end in ends]
        return fill, self.chance_right(fill, &cell, &domain, centre), interval
