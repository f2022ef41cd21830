"""A fitted method with its calibration: fills, certainty, intervals and draws for a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from imputo.methods.base import Estimate, Predictor
from imputo.numerics.matrix import interpolate
from imputo.stored import stored
from imputo.uncertainty.blending import Blend
from imputo.uncertainty.categories import CategoryCalibration
from imputo.uncertainty.chained import ChainedSampler
from imputo.uncertainty.context import FAR_OUTSIDE, ContextModel
from imputo.uncertainty.domain import Domain
from imputo.uncertainty.evidence import Evidence
from imputo.uncertainty.noise import RowNoise, choose
from imputo.uncertainty.numbers import CalibratedErrors, NumberCalibration, NumberCells


@dataclass(frozen=True)
class FillRequest:
    level: float = 0.9
    median: bool = False
    raw: bool = False
    draws: int = 0
    seed: int = 0
    keys: Sequence[str] = ()  # one for each row, needed only for draws


@dataclass(frozen=True)
class FilledColumn:
    """One column's wanted cells, in row order."""

    fill: np.ndarray
    certainty: np.ndarray
    spread: np.ndarray  # a number's interval, or a category's probabilities
    draws: np.ndarray  # [cells, draws]
    raw: np.ndarray | None = None


@dataclass(frozen=True)
class Filled:
    """One column's gaps, in row order."""

    fill: Tensor
    certainty: Tensor
    spread: Tensor  # a number's interval, or a category's probabilities
    raw: Tensor | None


def shared_features(members: Tensor, signals: Tensor, context: Tensor, unit: float = 1.0) -> Tensor:
    disagreement = (members - members.mean(1, keepdim=True)).square().sum(2).mean(1) / unit**2
    return torch.cat([context, signals, (disagreement + 1e-4).log()[:, None]], 1)


def number_cells(index: int, domain: Domain, fill: Tensor, features: Tensor) -> NumberCells:
    """Adds where the fill lies in its column, since errors are skewed near an edge and grow with size."""
    unit, quantiles = domain.typical_error, domain.quantiles
    rank = interpolate(fill, quantiles, torch.linspace(0, 1, len(quantiles), dtype=fill.dtype, device=fill.device))
    dominant = (domain.dominant - fill) / unit
    place = [
        rank,
        ((fill - quantiles[len(quantiles) // 2]) / domain.spread).asinh(),
        (10 * (fill - quantiles[0]) / unit).asinh(),
        (10 * dominant.abs()).asinh().nan_to_num(),
    ]
    column = torch.full_like(fill, index, dtype=torch.long)
    return NumberCells(column, torch.cat([features, torch.stack(place, 1)], 1), dominant)


def join_cells(parts: list[NumberCells]) -> NumberCells:
    return NumberCells(
        *(torch.cat([getattr(part, name) for part in parts]) for name in ("column", "features", "dominant"))
    )


class _NumberForecast:
    """The gaps of all numeric columns as one batch, which keeps a request for a single row cheap."""

    def __init__(self, errors: CalibratedErrors, domains: list[Domain], centres: list[Tensor]) -> None:
        self.errors, self.domains, self.centres = errors, domains, centres
        self.counts = [len(centre) for centre in centres]
        self.centre = torch.cat(centres)
        self.unit = torch.cat([torch.full_like(c, d.typical_error) for c, d in zip(centres, domains, strict=True)])

    def quantiles(self, level: Tensor) -> list[Tensor]:
        values = (self.centre + self.unit * self.errors.quantile(level)).split(self.counts, -1)
        return [domain.snap(part) for domain, part in zip(self.domains, values, strict=True)]

    def chance_right(self, fills: list[Tensor]) -> tuple[Tensor, ...]:
        spans = [
            domain.span(fill - domain.limits.tolerance, fill + domain.limits.tolerance)
            for domain, fill in zip(self.domains, fills, strict=True)
        ]
        low, high = (
            self.errors.below((torch.cat(ends) - self.centre) / self.unit) for ends in zip(*spans, strict=True)
        )
        return (high - low).clamp(0, 1).split(self.counts)


@stored("calibrated")
class Calibrated:
    predictor: Predictor
    context: ContextModel
    blend: Blend
    columns: list[Domain | CategoryCalibration]
    numbers: NumberCalibration | None
    copula: Tensor  # Cholesky factor of the correlation between the errors of a row's numbers
    sampler: ChainedSampler | None
    evidence: Evidence | None = None

    def far_outside(self, values: np.ndarray) -> np.ndarray:
        """Which cells lie far outside the training range."""
        return (self.context.excess(torch.from_numpy(values).to(self.copula.device)) > FAR_OUTSIDE).cpu().numpy()

    def fill(self, values: np.ndarray, wanted: np.ndarray, request: FillRequest) -> dict[int, FilledColumn]:
        """`wanted` marks the NaN cells to fill, and only columns that have one are in the answer."""
        parts: dict[int, list[list[np.ndarray]]] = {}
        with_gaps = np.flatnonzero(wanted.any(1))
        step = min(2048, 20_000 // max(1, request.draws))
        for start in range(0, len(with_gaps), step):
            rows = with_gaps[start : start + step]
            chunk, asking = (torch.from_numpy(part[rows]).to(self.copula.device) for part in (values, wanted))
            forecast, tables = self.forecast(chunk), chunk[None][:0]
            if request.draws:
                noise = RowNoise.of(request.seed, [request.keys[row] for row in rows.tolist()], chunk)
                tables = forecast.draws(request.draws, noise)
            for column, filled in enumerate(forecast.fills(request.level, request.median)):
                asked = asking[:, column]
                if not asked.any():
                    continue
                kept = asked[forecast.gaps[:, column]]
                found = [filled.fill[kept], filled.certainty[kept], filled.spread[kept], tables[:, asked, column].T]
                if request.raw and filled.raw is not None:
                    found.append(filled.raw[kept])
                parts.setdefault(column, []).append([tensor.cpu().numpy() for tensor in found])
        return {j: FilledColumn(*map(np.concatenate, zip(*parts[j], strict=True))) for j in sorted(parts)}

    def forecast(self, values: Tensor) -> "Forecast":
        return Forecast(self, values)


class Forecast:
    """The calibrated distribution of every gap in some rows."""

    def __init__(self, model: Calibrated, values: Tensor) -> None:
        self.model, self.values, self.gaps = model, values, values.isnan()
        self.estimates: list[Estimate] = model.predictor.predict(values)
        self.probabilities: dict[int, Tensor] = {}
        self.domains = {j: column for j, column in enumerate(model.columns) if isinstance(column, Domain)}
        self.excess = model.context.excess(values).amax(1)
        cells: list[NumberCells] = []
        centres, excesses, extra_scales = [], [], []
        for column, context in enumerate(model.context.describe(values)):
            estimate, kind, beyond = self.estimates[column], model.columns[column], self.excess[self.gaps[:, column]]
            blended = model.blend.apply(column, estimate.members, context)
            if isinstance(kind, CategoryCalibration):
                features = shared_features(estimate.members, estimate.signals, context)
                self.probabilities[column] = kind.apply(blended, features, beyond)
                continue
            features = shared_features(estimate.members, estimate.signals, context, kind.typical_error)
            centres.append(blended[:, 0].clamp(kind.limits.low, kind.limits.high))
            cells.append(number_cells(len(cells), kind, centres[-1], features))
            excesses.append(beyond)
            # A column that follows the outlying one exactly would move by as many standard deviations.
            extra_scales.append(0.7 * beyond * kind.spread / kind.typical_error)
        self.numbers = None
        if model.numbers:
            errors = model.numbers.apply(join_cells(cells), torch.cat(extra_scales), torch.cat(excesses))
            self.numbers = _NumberForecast(errors, list(self.domains.values()), centres)

    def fills(self, level: float, median: bool) -> list[Filled]:
        filled = {}
        for column, probabilities in self.probabilities.items():
            certainty, fill = probabilities.max(1)
            filled[column] = Filled(fill.double(), certainty, probabilities, self.estimates[column].raw)
        if numbers := self.numbers:
            lows, highs = (
                numbers.quantiles(torch.full_like(numbers.centre, (1 + side * level) / 2)) for side in (-1, 1)
            )
            points = numbers.quantiles(torch.full_like(numbers.centre, 0.5)) if median else numbers.centres
            points = [domain.limits.obey(point) for domain, point in zip(numbers.domains, points, strict=True)]
            for column, point, certainty, low, high in zip(
                self.domains, points, numbers.chance_right(points), lows, highs, strict=True
            ):
                filled[column] = Filled(point, certainty, torch.stack([low, high], 1), self.estimates[column].raw)
        return [filled[column] for column in range(len(filled))]

    def draws(self, count: int, noise: RowNoise) -> Tensor:
        """[draws, rows, columns]: completed tables."""
        tables = self.values.repeat(count, 1, 1)
        for column, probabilities in self.probabilities.items():
            rows = self.gaps[:, column].nonzero()[:, 0]
            tables[:, rows, column] = choose(probabilities, noise.uniform(rows, count, column, stage=0))
        if self.numbers:
            self._draw_numbers(tables, self.numbers, noise)
        if self.model.sampler:
            # The regressions know nothing of rows far outside the training range, so those keep their wide draws.
            self.model.sampler.refine(tables, self.gaps & (self.excess <= FAR_OUTSIDE)[:, None], noise)
        for column, domain in self.domains.items():
            tables[:, self.gaps[:, column], column] = domain.snap(tables[:, self.gaps[:, column], column])
        return tables

    def _draw_numbers(self, tables: Tensor, numbers: _NumberForecast, noise: RowNoise) -> None:
        rows = torch.arange(len(self.values), device=tables.device)
        uniform = torch.stack([noise.uniform(rows, len(tables), column, stage=0) for column in self.domains], 2)
        # The far tail of the calibrated distribution is conjecture, and one draw from it could swamp a mean.
        levels = torch.special.ndtr(functional.linear(torch.special.ndtri(uniform), self.model.copula)).clamp(
            1e-3, 1 - 1e-3
        )
        gaps = self.gaps[:, list(self.domains)]
        for column, drawn in zip(self.domains, numbers.quantiles(levels.mT[:, gaps.T]), strict=True):
            tables[:, self.gaps[:, column], column] = drawn
