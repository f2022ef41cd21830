"""From a method's held-out cells to its blend, its calibration and the evidence for both."""

import numpy as np

from imputo.methods.base import Estimator
from imputo.numerics.arrays import normal_score
from imputo.numerics.matrix import Run
from imputo.uncertainty.blending import Blend
from imputo.uncertainty.calibrated import Calibrated
from imputo.uncertainty.categories import CategoryCalibration
from imputo.uncertainty.context import TrainingRange
from imputo.uncertainty.domain import Domain, Domains, Limits
from imputo.uncertainty.evidence import SAMPLE_CELLS, Accuracy, ColumnEvidence
from imputo.uncertainty.features import NumberCells, category_features
from imputo.uncertainty.holdout import HeldOut, joined
from imputo.uncertainty.numbers import NumberForecast
from imputo.uncertainty.numbers_fitting import fit_numbers


def _copula(ranks: np.ndarray, trials: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    """From the errors of cells that were hidden together."""
    rows = np.unique(trials, return_inverse=True)[1]
    scores = np.zeros((rows.max() + 1, width))
    scores[rows, columns] = normal_score(ranks.clip(1e-3, 1 - 1e-3))
    together = (scores != 0).astype(float)
    correlation = scores.T @ scores / (together.T @ together + 10)
    np.fill_diagonal(correlation, 1)
    strengths, directions = np.linalg.eigh(correlation)
    covariance = directions * strengths.clip(min=0.02) @ directions.T
    return np.linalg.cholesky(covariance) / np.sqrt(covariance.diagonal())[:, None]


def _number_cells(domains: Domains, columns: np.ndarray, cells: HeldOut, blended: np.ndarray) -> NumberCells:
    return NumberCells.of(domains, columns, blended[:, 0], cells.members[..., 0], cells.signals, cells.gap_share)


def _number_accuracy(truth: np.ndarray, blended: np.ndarray, observed: np.ndarray, domain: Domain) -> Accuracy:
    errors = abs(domain.obey(np.array([blended, np.full_like(truth, observed.mean())])) - truth)
    right, baseline_right = (errors <= domain.tolerance).mean(1).tolist()
    return Accuracy(len(truth), right, baseline_right, *np.sqrt(np.square(errors).mean(1)).tolist())


class Calibration:
    def __init__(
        self,
        estimator: Estimator,
        observed: list[np.ndarray],
        levels: list[int],
        limits: list[Limits | None],
        held_out: list[HeldOut],
        most_steps: int,
        run: Run,
    ) -> None:
        self.observed, self.held_out, self.random = observed, held_out, run.random()
        blend, self.blended = Blend.fit(held_out)
        errors = [blended[:, 0] - cells.truth for blended, cells in zip(self.blended, held_out, strict=True)]
        categories = {str(column): self._category(column) for column, count in enumerate(levels) if count}
        domains, copula = Domains.fit(observed, errors, limits), np.eye(len(levels))
        self.model = Calibrated(estimator, levels, TrainingRange.of(observed), blend, categories, domains, None, copula)
        if numeric := [column for column, count in enumerate(levels) if not count]:
            self._add_numbers(numeric, most_steps, run)

    def _category(self, column: int) -> CategoryCalibration:
        cells = self.held_out[column]
        features = category_features(cells.members, cells.signals, cells.gap_share)
        return CategoryCalibration.fit(self.blended[column], features, cells.truth, cells.repeats)

    def _add_numbers(self, numeric: list[int], most_steps: int, run: Run) -> None:
        model, held, width = self.model, joined([self.held_out[column] for column in numeric]), len(self.held_out)
        columns = np.repeat(numeric, [len(self.held_out[column].truth) for column in numeric])
        cells = _number_cells(model.domains, columns, held, np.concatenate([self.blended[j] for j in numeric]))
        domain = cells.domain
        # Noise keeps the distribution from getting narrower than the resolution, as ties or an exact relation would.
        is_exact = (domain.step > 0) | ((held.truth == domain.dominant) & (domain.has_dominant > 0))
        truth = held.truth + self.random.normal(0, domain.resolution * ~is_exact)
        blur = domain.resolution / 4 * (1 - domain.step)
        ends = cells.as_errors(truth - blur, truth + blur)
        model.numbers, ranks = fit_numbers(cells, ends, width, held.group, held.repeats, most_steps, run)
        model.copula = _copula(ranks, held.trial, columns, width)

    def accuracy(self, column: int) -> Accuracy:
        cells, observed = self.held_out[column], self.observed[column]
        truth, blended = cells.truth[cells.light], self.blended[column][cells.light]
        if not self.model.levels[column]:
            return _number_accuracy(truth, blended[:, 0], observed, self.model.domains.of(column))
        right, usual = blended.argmax(1) == truth, truth == np.bincount(observed.astype(int)).argmax()
        return Accuracy(len(truth), float(right.mean()), float(usual.mean()))

    def evidence(self, column: int, imputed: np.ndarray) -> ColumnEvidence:
        model, at = self.model, self._sample(self.held_out[column].light.nonzero()[0])
        cells, blended = HeldOut(*(part[at] for part in vars(self.held_out[column]).values())), self.blended[column][at]
        if model.numbers and not model.levels[column]:
            numbers = _number_cells(model.domains, np.full(len(at), column), cells, blended)
            forecast = NumberForecast(model.numbers, numbers, model.numbers.errors(numbers))
            fill, interval = (
                numbers.domain.obey(numbers.centre),
                forecast.quantiles(np.tile([[0.05], [0.95]], len(at))).T,
            )
            certainty, right = forecast.chance_right(fill), abs(fill - cells.truth) <= numbers.domain.tolerance
        else:
            features = category_features(cells.members, cells.signals, cells.gap_share)
            chances = model.categories[str(column)].apply(blended, features, np.zeros(len(at)))
            fill, interval = chances.argmax(1).astype(float), None
            certainty, right = chances.max(1), fill == cells.truth
        observed = self._sample(self.observed[column])
        return ColumnEvidence(observed, self._sample(imputed), cells.truth, fill, certainty, right, interval)

    def _sample(self, cells: np.ndarray) -> np.ndarray:
        return self.random.choice(cells, min(len(cells), SAMPLE_CELLS), replace=False)
