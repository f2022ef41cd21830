"""What the rows of a group share, as a Gaussian process that is solved in time linear in the rows.

A row departs from its regression by f + e, where e is independent noise and

    f = an intercept for each of its groups + its series' slopes times their covariates + s(t).

A series' intercept and slopes are correlated. The serial process s has the correlation exp(-rate lag^power): a power of
1 is AR(1) in continuous time, and one near 2 is smooth. Together this is the model of Diggle (1988). Each s depends on
the two before it alone (Vecchia 1988), which is exact for a power of 1 and makes its precision Q a band matrix.

With the noise's precisions w, which are zero in the gaps, E[s | y] = (Q + w)^-1 w y. Each group effect then adds one
term of rank one for each group (Sherman and Morrison 1950). A draw is one from the prior, corrected by the mean of
what it misses (Durbin and Koopman 2002). Arrays are [..., draws, rows], and each draw has parameters of its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit, ndtri

from imputo.array_types import Floats, Indices
from imputo.multilevel.nesting import Groups, Nesting

# The places of the parameters. The first three are logarithms, as are the standard deviations of the effects: those of
# the levels and then those of the slopes. The last parameters give the correlations among a series' effects.
NOISE, SERIAL, RATE, SMOOTHNESS, EFFECTS = range(5)
LEAST_LOG, GREATEST_LOG = -8.0, 5.0
# These keep the band matrix well conditioned where times are tied.
GREATEST_CORRELATION, GREATEST_PARTIAL_CORRELATION = 1 - 1e-7, 0.99

Uniforms = Callable[[Indices], Floats]  # Each call gives fresh random numbers for those rows, as [draws, rows].


def parameter_count(depth: int, slopes: int) -> int:
    return EFFECTS + depth + slopes + slopes * (slopes + 1) // 2


def deviations(parameters: Floats) -> Floats:
    return np.exp(parameters.clip(LEAST_LOG, GREATEST_LOG))


def _innovations(nesting: Nesting, parameters: Floats) -> Floats:
    """[3, draws, rows]: the weights of a row and the two before it in its standard normal innovation."""
    lag, earlier, which = nesting.lag_pairs
    rate = np.exp(parameters[:, RATE, None].clip(2 * LEAST_LOG, GREATEST_LOG))
    power = 2 * expit(parameters[:, SMOOTHNESS, None].clip(-2, 4))
    distances = rate * np.array([lag, earlier, lag + earlier])[:, None] ** power
    near, before, far = GREATEST_CORRELATION * np.exp(-distances.clip(0, 100))
    left, left_before = np.sqrt(1 - near**2), np.sqrt(1 - before**2)
    partial = np.where(power == 1, 0, (far - near * before) / (left * left_before))
    partial = partial.clip(-GREATEST_PARTIAL_CORRELATION, GREATEST_PARTIAL_CORRELATION)
    second = partial * left / left_before
    scale = deviations(parameters[:, SERIAL, None]) * left * np.sqrt(1 - partial**2)
    return (np.array([np.ones_like(near), second * before - near, -second]) / scale).take(which, -1)


def _solve(triangle: Floats, values: Floats, transposed: bool = False) -> Floats:
    """Solves by a lower band matrix that runs through all draws."""
    flat = values.reshape(-1, triangle.shape[1])
    return lapack.dtbtrs(triangle, flat.T, uplo="L", trans="T" if transposed else "N")[0].T.reshape(values.shape)


class SerialProcess:
    def __init__(self, nesting: Nesting, parameters: Floats, weights: Floats) -> None:
        own, first, second = _innovations(nesting, parameters).reshape(3, -1)
        self.weights, self.root = weights, np.zeros((3, len(own)), order="F")  # Q = root' root
        self.root[0], self.root[1, :-1], self.root[2, :-2] = own, first[1:], second[2:]
        own, first, second = self.root
        self.precision = np.zeros_like(self.root)
        self.precision[0] = own * own + first * first + second * second + weights.reshape(-1)
        self.precision[1, :-1] = first[:-1] * own[1:] + second[:-1] * first[1:]
        self.precision[2, :-2] = second[:-2] * own[2:]
        self.factor, failed = lapack.dpbtrf(self.precision, lower=True)
        if failed:
            raise np.linalg.LinAlgError("A series' precision is not positive definite.")

    def log_determinant(self) -> Floats:
        return 2 * np.log(self.factor[0] / self.root[0]).reshape(self.weights.shape).sum(-1)

    def half_mean(self, values: Floats) -> Floats:
        return _solve(self.factor, self.weights * values)

    def mean(self, values: Floats) -> Floats:
        return _solve(self.factor, self.half_mean(values), transposed=True)

    def variances(self) -> Floats:
        """For a power of 1 the precision is tridiagonal, and its pivots from both ends give its inverse's diagonal."""
        diagonal, beside = self.precision[0], self.precision[1, :-1]
        backward = lapack.dpttrf(diagonal[::-1], beside[::-1])[0][::-1] if len(beside) else diagonal
        return (1 / (self.factor[0] ** 2 + backward - diagonal)).reshape(self.weights.shape)


class Effect(NamedTuple):
    """A standard normal value for each group, which each row takes times its loading."""

    groups: Groups
    loadings: Floats
    unexplained: Floats  # the loadings, less what the serial process and the effects before this one make of them
    precisions: Floats  # [draws, groups]: of its posterior, with those others integrated out


def _loadings(nesting: Nesting, slopes: Floats, parameters: Floats) -> list[tuple[Groups, Floats]]:
    """The series' effects come first, since each effect may only follow those of groups within its own."""
    depth, count = len(nesting.levels), len(slopes) + 1
    if not depth:
        return []
    sizes = deviations(parameters[:, EFFECTS : EFFECTS + depth + len(slopes)])
    factor = np.tile(np.eye(count), (len(parameters), 1, 1))
    factor[:, np.tri(count, k=-1, dtype=bool)] = parameters[:, EFFECTS + depth + len(slopes) :]
    factor *= sizes[:, depth - 1 :, None] / np.sqrt(np.square(factor).sum(2, keepdims=True))
    ones = np.ones((1, *slopes.shape[1:]))
    of_series = factor.swapaxes(1, 2) @ np.concatenate([ones, slopes]).swapaxes(0, 1)
    outer = [(nesting.levels[level], sizes[:, level, None] * ones[0]) for level in reversed(range(depth - 1))]
    return [(nesting.series, loadings) for loadings in of_series.swapaxes(0, 1)] + outer


class Covariance:
    def __init__(self, nesting: Nesting, slopes: Floats, parameters: Floats, weights: Floats) -> None:
        """`slopes` has the covariates, as [slopes, draws, rows]. `weights` are relative to the noise's precision."""
        self.series, self.noise = nesting.series, deviations(parameters[:, NOISE, None])
        self.weights = weights / self.noise**2
        self.serial = None if nesting.times is None else SerialProcess(nesting, parameters, self.weights)
        self.effects: list[Effect] = []
        for groups, loadings in _loadings(nesting, slopes, parameters):
            unexplained = self.unexplained(loadings)
            precisions = 1 + groups.sums(self.weights * loadings * unexplained).clip(min=0)
            self.effects.append(Effect(groups, loadings, unexplained, precisions))

    def unexplained(self, values: Floats) -> Floats:
        """This is y - E[f | y]. Times the weights, it is y solved by the covariance of f + e."""
        left = values - self.serial.mean(values) if self.serial else values
        weighted = self.weights * values
        for groups, _, unexplained, precisions in self.effects:
            left = left - unexplained * groups.spread(groups.sums(unexplained * weighted) / precisions)
        return left

    def gram(self, lines: Floats) -> Floats:
        """Gives the products of [lines, rows] through the inverse covariance of a single draw."""
        weighted = lines * np.sqrt(self.weights)
        gram = weighted @ weighted.T
        halves = [self.serial.half_mean(lines)] if self.serial else []
        for groups, _, unexplained, precisions in self.effects:
            halves.append(groups.sums(lines * (self.weights * unexplained)) / np.sqrt(precisions))
        for half in halves:
            gram -= half @ half.T
        return gram

    def misfit(self, values: Floats) -> Floats:
        """The negative log-likelihood for each draw's parameters, but for a constant."""
        weighted = self.weights * values
        total = (weighted * values).sum(-1) + 2 * np.count_nonzero(self.weights[0]) * np.log(self.noise[:, 0])
        if self.serial:
            total += self.serial.log_determinant() - np.square(self.serial.half_mean(values)).sum(-1)
        for groups, _, unexplained, precisions in self.effects:
            total += (np.log(precisions) - np.square(groups.sums(unexplained * weighted)) / precisions).sum(-1)
        return total / 2

    def times(self, values: Floats) -> Floats:
        """Multiplies values that are zero in the gaps by the covariance of f + e."""
        product = values / np.where(self.weights > 0, self.weights, 1)
        if self.serial:
            tiled = np.broadcast_to(values, product.shape)
            product += _solve(self.serial.root, _solve(self.serial.root, tiled, transposed=True))
        for groups, loadings, _, _ in self.effects:
            product += loadings * groups.spread(groups.sums(loadings * values))
        return product

    def squares(self, values: Floats, unexplained: Floats) -> Floats:
        """[draws, series]: how surprising a series' values are. Each observed one is expected to add about 1."""
        solved = self.weights * unexplained
        for groups, loadings, _, _ in self.effects:
            if groups is not self.series:
                values = values - loadings * groups.spread(groups.sums(loadings * solved))
        return self.series.sums(solved * values).clip(min=0)

    def variances(self) -> Floats:
        """This is Var[f | y]."""
        total = self.serial.variances() if self.serial else np.zeros_like(self.weights)
        for groups, _, unexplained, precisions in self.effects:
            total += np.square(unexplained) / groups.spread(precisions)
        return total

    def draw(self, values: Floats, uniforms: Uniforms) -> Floats:
        """Draws f given y."""
        rows = np.arange(self.weights.shape[1])
        prior = _solve(self.serial.root, ndtri(uniforms(rows))) if self.serial else np.zeros_like(self.weights)
        for groups, loadings, _, _ in self.effects:
            prior += loadings * groups.spread(ndtri(uniforms(groups.starts)))
        missed = values - prior - ndtri(uniforms(rows)) / np.sqrt(np.where(self.weights > 0, self.weights, 1))
        return prior + missed - self.unexplained(missed)
