"""Fit a method, and calibrate it on observed cells that it did not learn from."""

import torch
from torch import Tensor

from imputo.methods.base import Method, Options, Predictor
from imputo.numerics.matrix import Matrix, Run
from imputo.stored import stored
from imputo.uncertainty.blending import Blend, cross_fitted
from imputo.uncertainty.calibrated import Calibrated, _NumberForecast, join_cells, number_cells, shared_features
from imputo.uncertainty.categories import CategoryCalibration
from imputo.uncertainty.chained import MOST_ROWS, fit_sampler
from imputo.uncertainty.context import ContextModel
from imputo.uncertainty.domain import Domain, Limits
from imputo.uncertainty.evidence import SAMPLE_CELLS, ColumnEvidence, Evidence, spread_evenly
from imputo.uncertainty.holdout import CHUNK_ROWS, HeldOut, duplicate_groups, hold_out, plan_folds
from imputo.uncertainty.noise import RowNoise
from imputo.uncertainty.numbers import NumberCalibration, fit_numbers


@stored("accuracy")
class Accuracy:
    """Measured on held-out cells, in rows that have their own gaps and about an eighth of their cells hidden."""

    cells: int
    right: float  # the share of fills that were equal, or within the tolerance
    baseline_right: float  # the same for the mean or the mode
    rmse: float | None = None
    baseline_rmse: float | None = None


def _accuracy(cells: HeldOut, blended: Tensor, observed: Tensor, limits: Limits | None) -> Accuracy:
    truth, blended = cells.truth[cells.light], blended[cells.light]
    if limits is None:
        right, usual = blended.argmax(1) == truth, truth == observed.long().bincount().argmax()
        return Accuracy(len(truth), float(right.double().mean()), float(usual.double().mean()))
    errors = (torch.stack([limits.obey(blended[:, 0]), limits.obey(observed.mean()).expand_as(truth)]) - truth).abs()
    right, baseline_right = (errors <= limits.tolerance).double().mean(1).tolist()
    return Accuracy(len(truth), right, baseline_right, *errors.square().mean(1).sqrt().tolist())


def _copula(ranks: list[Tensor], trials: list[Tensor]) -> Tensor:
    """From the errors of cells that were hidden together."""
    _, rows = torch.cat(trials).unique(return_inverse=True)
    scores = ranks[0].new_zeros(int(rows.max()) + 1, len(ranks))
    for column, at in enumerate(rows.split([len(rank) for rank in ranks])):
        scores[at, column] = torch.special.ndtri(ranks[column].clamp(1e-3, 1 - 1e-3))
    together = (scores != 0).double()
    strengths, directions = torch.linalg.eigh((scores.T @ scores / (together.T @ together + 10)).fill_diagonal_(1))
    covariance = directions * strengths.clamp(min=0.02) @ directions.T
    return torch.linalg.cholesky(covariance) / covariance.diagonal().sqrt()[:, None]


def _calibrate_numbers(
    domains: list[Domain], held_out: list[HeldOut], blended: list[Tensor], run: Run
) -> tuple[NumberCalibration, Tensor]:
    cells, lows, highs = [], [], []
    for index, (domain, held, estimate) in enumerate(zip(domains, held_out, blended, strict=True)):
        unit, fill = domain.typical_error, estimate[:, 0].clamp(domain.limits.low, domain.limits.high)
        cells.append(number_cells(index, domain, fill, shared_features(held.members, held.signals, held.context, unit)))
        # Each truth counts as a short stretch, so that ties cannot pull a component to zero width.
        blur = 0.0 if domain.step else 0.02 * unit
        low, high = domain.span(held.truth - blur, held.truth + blur)
        lows.append((low - fill) / unit)
        highs.append((high - fill) / unit)
    group, repeats = torch.cat([held.group for held in held_out]), held_out[0].repeats
    numbers, rank = fit_numbers(join_cells(cells), torch.cat(lows), torch.cat(highs), group, repeats, run)
    return numbers, _copula(list(rank.split([len(low) for low in lows])), [held.trial for held in held_out])


def calibrate(
    data: Matrix,
    limits: list[Limits | None],
    predictor: Predictor,
    context: ContextModel,
    held_out: list[HeldOut],
    run: Run,
) -> tuple[Calibrated, list[Accuracy]]:
    blended = cross_fitted(held_out)
    columns: list[Domain | CategoryCalibration] = []
    accuracies = []
    for column, (cells, estimate, limit) in enumerate(zip(held_out, blended, limits, strict=True)):
        accuracies.append(_accuracy(cells, estimate, data.observed(column), limit))
        if limit is None:
            features = shared_features(cells.members, cells.signals, cells.context)
            columns.append(CategoryCalibration.fit(estimate, features, cells.truth, cells.repeats))
        else:
            columns.append(Domain.fit(data.observed(column), estimate[:, 0] - cells.truth, limit))
    numbers, copula = None, data.values.new_zeros(0, 0)
    if domains := [column for column in columns if isinstance(column, Domain)]:
        numeric = data.numeric
        numbers, copula = _calibrate_numbers(
            domains, [held_out[j] for j in numeric], [blended[j] for j in numeric], run
        )
    return Calibrated(predictor, context, Blend.fit(held_out), columns, numbers, copula, None), accuracies


def _evidence(model: Calibrated, data: Matrix, held_out: list[HeldOut], run: Run) -> Evidence:
    columns = []
    own = model.forecast(data.values[run.subset(len(data.values), 1000)]).fills(0.9, False)
    for column, (cells, blended, kind) in enumerate(zip(held_out, cross_fitted(held_out), model.columns, strict=True)):
        at = cells.light.nonzero()[:, 0]
        at = at[spread_evenly(len(at), at)]
        truth, interval = cells.truth[at], None
        if isinstance(kind, CategoryCalibration):
            features = shared_features(cells.members[at], cells.signals[at], cells.context[at])
            certainty, fill = kind.apply(blended[at], features).max(1)
            right = fill == truth
        else:
            assert model.numbers
            fill = kind.limits.obey(blended[at, 0])
            features = shared_features(cells.members[at], cells.signals[at], cells.context[at], kind.typical_error)
            numbers = number_cells(data.numeric.index(column), kind, fill, features)
            forecast = _NumberForecast(model.numbers.apply(numbers, fill * 0, fill * 0), [kind], [fill])
            interval = torch.stack([forecast.quantiles(fill * 0 + level)[0] for level in (0.05, 0.95)], 1)
            certainty, right = forecast.chance_right([fill])[0], (fill - truth).abs() <= kind.limits.tolerance
        observed = data.observed(column)
        observed, imputed = observed[run.subset(len(observed), SAMPLE_CELLS)], own[column].fill[:SAMPLE_CELLS]
        columns.append(ColumnEvidence(observed, imputed, truth, fill.double(), certainty, right, interval))
    return Evidence(columns, dict(run.curves))


def _add_sampler(model: Calibrated, data: Matrix, run: Run) -> None:
    data = data.sample(MOST_ROWS, run)
    completed = []
    for chunk in data.values.split(CHUNK_ROWS):
        noise = RowNoise.of(run.seed(), [str(row) for row in range(len(chunk))], chunk)
        completed.append(model.forecast(chunk).draws(1, noise)[0])
    model.sampler = fit_sampler(data, torch.cat(completed), run)


def train(
    data: Matrix, limits: list[Limits | None], method: Method, options: Options, run: Run
) -> tuple[Calibrated, list[Accuracy]]:
    """`limits` has None for each category column."""
    group = duplicate_groups(data.values, run)
    folds = plan_folds(data.values, group, method.held_out_cells(options))
    fits_end = 0.85 if method.draws_pool_validly else 0.95
    folds_end = fits_end * len(folds) / (len(folds) + 1)
    fit = method.prepare(data, options)
    context = ContextModel.fit(data, run.part(0, 0))
    held_out = hold_out(data, fit, context, group, folds, run.part(0, folds_end))
    run.curves.clear()
    predictor = fit(data, run.part(folds_end, fits_end))
    model, accuracies = calibrate(data, limits, predictor, context, held_out, run)
    model.evidence = _evidence(model, data, held_out, run)
    if method.draws_pool_validly:
        _add_sampler(model, data, run.part(fits_end, 1))
    return model, accuracies
