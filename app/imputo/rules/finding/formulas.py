"""Turns a dependency into a sum or a product with plain numbers, and holds it to all rows.

A formula is taken if nearly all rows obey it to the columns' rounding, if that rounding is small beside the target's
spread, and if shuffling any one of its columns would break it far more often than it is broken.
"""

import math
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.rules.finding.dependencies import FINE, SIGNIFICANT, Dependency
from imputo.rules.finding.findings import Product, Record, Sum
from imputo.rules.finding.plain_numbers import count_fitted, plain_centre, plainest
from imputo.rules.finding.sample import Sample

FEWEST_ROWS = 6
DIRTY_SHARE = 0.05
DIRTY_SHARE_OF_COPIES = 0.003  # An answer that seldom changes between two visits is no rule.
# As shares of the target's spread. With fitted numbers, a mere close correlation could pass the wider one.
WIDEST_TOLERANCE, WIDEST_TOLERANCE_OF_ONE_FITTED, WIDEST_TOLERANCE_OF_FITTED = 0.1, 0.03, 0.005
LEAST_SURPRISE = 20  # Chance must be below e to the minus this, since very many formulas are in the running.
HALF_STEP = 0.55  # with a little to spare for constants that were themselves rounded
POWERS = np.array([-3, -2, -1, -0.5, 0.5, 1, 2, 3])


def _spread(values: Floats) -> float:
    """The interquartile range of the distinct values, which neither a heap of zeros nor a long tail moves."""
    distinct = np.unique(values)
    return float(distinct[-1 - len(distinct) // 4] - distinct[len(distinct) // 4])


class _Verdict(NamedTuple):
    tolerance: Floats  # for each row
    obeying: Mask
    rounded_columns: int  # 0 if the formula is exact, 1 if only its target is rounded, and 2 if the others are too


def _tightest(misses: Floats, ladder: list[tuple[Floats, int]], widest: float) -> _Verdict | None:
    """Gives the narrowest of these tolerances that holds about as many rows as any."""
    middle = len(misses) // 2
    sized = [(np.partition(rung[0], middle)[middle], *rung) for rung in ladder]
    verdicts = [
        _Verdict(tolerance, misses <= tolerance, rounded)
        for size, tolerance, rounded in sorted(sized, key=lambda rung: rung[0])
        if size <= widest
    ]
    broken = [np.count_nonzero(~verdict.obeying) for verdict in verdicts]
    most = DIRTY_SHARE * len(misses) + 1
    if not verdicts or min(broken) > most:
        return None
    if not verdicts[0].rounded_columns and broken[0] <= most:  # Rounding would have touched more rows than these.
        return verdicts[0]
    return next(own for own, count in zip(verdicts, broken, strict=True) if count <= min(broken) + len(misses) // 200)


def _ladder(float_error: Floats, step: float, inherited: Floats) -> list[tuple[Floats, int]]:
    """`inherited` is what the rounding of the other columns can add. The third rung is for digits that were cut off."""
    own = HALF_STEP * step + float_error
    return [(float_error, 0), (own, 1), (own + HALF_STEP * step, 2), (own + inherited, 2)]


def _is_beyond_chance(cells: Floats, misses: Floats, shuffled: list[Floats], verdict: _Verdict, fitted: int) -> bool:
    """`shuffled` has the misses that each column would cause if it came from another row."""
    broken = np.count_nonzero(~verdict.obeying)
    breaks = [np.count_nonzero(~(own <= verdict.tolerance)) for own in shuffled]
    if min(breaks) < 12 * (broken - math.sqrt(broken)) + 4:
        return False
    # Dirt lands anywhere, while the rows that break a mere good fit stay close, as a smooth curve's points do.
    rows, usual_miss = cells.shape[1], np.median(shuffled[0])
    if fitted and broken > 3 and np.median(misses[~verdict.obeying]) < 0.1 * usual_miss:
        return False
    close = np.count_nonzero(~verdict.obeying & (misses <= 3 * verdict.tolerance))
    if close > max(broken / 2, rows / 200) and np.median(verdict.tolerance) > 0.01 * usual_miss:
        return False
    fresh = rows - broken
    if fitted or verdict.rounded_columns:  # Each fitted number can make one row obey, and with it all its copies.
        fresh = np.unique(cells[:, verdict.obeying][:, :2000], axis=1).shape[1] - fitted
    return fresh * -math.log(1 - max(breaks) / (rows + 2)) >= LEAST_SURPRISE


def _has_unknown_rounding(sample: Sample, columns: list[int]) -> bool:
    return any(sample.variables[column].kind == "number" and not sample.steps[column] for column in columns)


def _are_few_answers(sample: Sample, columns: list[int]) -> bool:
    return max(sample.distinct[column] for column in columns) <= (10 if len(columns) == 2 else 3)


def _is_too_dirty_for_a_copy(record: Record) -> bool:
    return record.tested - record.obeyed > DIRTY_SHARE_OF_COPIES * record.tested


def _sum(sample: Sample, columns: list[int], cells: Floats, coefficients: Floats) -> tuple[Sum, int] | None:
    target, terms, steps = cells[0], coefficients[:, None] * cells[1:], sample.steps[columns]
    float_error = np.full(len(target), 1e-12 * np.abs(terms).sum(0).max())
    differences, spread = target - terms.sum(0), _spread(target)
    constant = plain_centre(differences, 2 * float_error[0], 0.1 * steps[0] + 1e-6 * spread, is_factor=False)
    residuals = differences - constant
    fitted = count_fitted(coefficients) + int(constant % 1 != 0)
    ladder = _ladder(float_error, steps[0], np.full(len(target), abs(coefficients) @ steps[1:] / 2))
    if _has_unknown_rounding(sample, columns):
        ladder += [(ladder[1][0] + share * spread, 2) for share in (FINE / 100, FINE / 10, FINE)]
    is_copy = coefficients.tolist() == [1] and not constant and steps[0] == steps[1]
    if fitted:
        widest = WIDEST_TOLERANCE_OF_FITTED if len(terms) > 1 else WIDEST_TOLERANCE_OF_ONE_FITTED
    else:
        widest = WIDEST_TOLERANCE if np.ptp(abs(coefficients)) == 0 else WIDEST_TOLERANCE_OF_ONE_FITTED
    verdict = _tightest(abs(residuals), ladder[:1] if is_copy else ladder, widest * spread)
    shuffled = [abs(residuals + term - np.roll(term, 1)) for term in (-target, *terms)]
    if verdict is None or not _is_beyond_chance(cells, abs(residuals), shuffled, verdict, fitted):
        return None
    record = Record(len(target), int(verdict.obeying.sum()))
    if (is_copy or _are_few_answers(sample, columns)) and _is_too_dirty_for_a_copy(record):
        return None
    named = dict(sorted(zip(columns[1:], coefficients.tolist(), strict=True)))
    return Sum(columns[0], named, constant, float(verdict.tolerance[0]), record), verdict.rounded_columns


def _product(sample: Sample, columns: list[int], cells: Floats, powers: Floats) -> tuple[Product, int] | None:
    factors = cells[1:] ** powers[:, None]
    defined = np.isfinite(factors.prod(0))
    cells, factors, steps = cells[:, defined], factors[:, defined], sample.steps[columns]
    target, product = cells[0], factors.prod(0)
    if not (telling := (target != 0) & (product != 0)).any():
        return None
    usual = float(np.median(abs(target[telling])))
    telling &= abs(target) >= usual  # Rounding disturbs the large values least.
    ratios = target[telling] / product[telling]
    size = float(np.median(abs(ratios)))
    factor = plain_centre(ratios, 1e-9 * size, size * min(HALF_STEP * steps[0] / usual + 1e-6, 0.001), is_factor=True)
    expected = factor * product
    shares = abs(powers) * steps[1:] / 2 @ np.where(cells[1:] != 0, 1 / abs(cells[1:]), 0)
    misses, fitted = abs(target - expected), count_fitted(np.array([factor]))
    # Numbers that are written with six digits, or were stored in 32 bits, are off in proportion to their size.
    ladder = _ladder(1e-5 * abs(target), steps[0], shares * abs(expected))
    if _has_unknown_rounding(sample, columns):
        ladder.append((ladder[1][0] + FINE * abs(target), 2))
    widest = WIDEST_TOLERANCE_OF_ONE_FITTED if fitted else WIDEST_TOLERANCE
    verdict = _tightest(misses, ladder, widest * _spread(target))
    shuffled = [abs(target - expected / own * np.roll(own, 1)) for own in factors]
    if verdict is None or not _is_beyond_chance(cells, misses, shuffled, verdict, fitted):
        return None
    tolerance = HALF_STEP * float(steps[0]) if verdict.rounded_columns else 0.0
    needed = ((misses - tolerance) / abs(target))[verdict.obeying & (target != 0)]
    relative = 1.2 * max(float(np.quantile(needed, 0.995)), 1e-9)
    record = Record(len(target), int((misses <= tolerance + relative * abs(target)).sum()))
    if _are_few_answers(sample, columns) and _is_too_dirty_for_a_copy(record):
        return None
    named = dict(sorted(zip(columns[1:], powers.tolist(), strict=True)))
    return Product(columns[0], named, factor, tolerance, relative, record), verdict.rounded_columns


def _solved_for(place: int, dependency: Dependency) -> tuple[list[int], Floats, Floats]:
    """Gives the columns with that one first, and the others' coefficients with their slack."""
    weights, errors = np.append(-1, dependency.coefficients), np.append(0, dependency.errors)
    others = [other for other in range(len(weights)) if other != place]
    coefficients = -weights[others] / weights[place]
    shares = np.hypot(errors[others] / weights[others], errors[place] / weights[place])
    columns = [dependency.columns[own] for own in (place, *others)]
    return columns, coefficients, abs(coefficients) * (SIGNIFICANT * shares + 1e-9).clip(max=0.3)


def _likely_targets(sample: Sample, dependency: Dependency, is_sum: bool) -> list[int]:
    """Orders the columns' places by how much each looks derived: a total, or one with more values than its sources."""
    signs = np.sign(np.append(-1, dependency.coefficients))

    def rank(place: int) -> tuple[bool, bool, float, int]:
        column = dependency.columns[place]
        is_total = is_sum and np.count_nonzero(signs == signs[place]) == 1
        is_share = is_sum and abs(signs.sum()) == len(signs)
        variety = 0 if is_share else round(3 * math.log(sample.distinct[column]))
        return not sample.is_date(column), is_total, variety, column

    return sorted(range(len(signs)), key=rank, reverse=True)


def _is_dummy_coding(sample: Sample, dependency: Dependency, rows: Indices) -> bool:
    """With a yes-or-no column for each year, any trait of the years is a weighted sum. Lookups say that better."""
    weights = dict(zip(dependency.columns, np.append(1, abs(dependency.coefficients)).tolist(), strict=True))
    dummies = [column for column in weights if sample.variables[column].kind == "boolean"]
    if len(dummies) < 2 or np.ptp([weights[column] for column in dummies]) < 0.1 * weights[dummies[0]]:
        return False
    return bool(sample.amounts_at(dummies, rows).sum(0).max() <= 1)


def as_sum(sample: Sample, dependency: Dependency) -> Sum | None:
    rows, found = sample.complete_rows(dependency.columns), list[tuple[int, int, Sum]]()
    if len(rows) < FEWEST_ROWS or _is_dummy_coding(sample, dependency, rows):
        return None
    targets = _likely_targets(sample, dependency, is_sum=True)[:3]
    for place in [*targets, targets[0]]:
        columns, estimates, slacks = _solved_for(place, dependency)
        coefficients = np.array(list(map(plainest, estimates.tolist(), slacks.tolist())))
        if result := _sum(sample, columns, sample.amounts_at(columns, rows), coefficients):
            found.append((result[1], targets.index(place), result[0]))
            if place == targets[0] and result[1] < 2:
                break
            if not result[1]:  # The numbers are now certain, which gives the likeliest target another chance.
                weights = np.insert(coefficients, place, -1)
                dependency = Dependency(dependency.columns, -weights[1:] / weights[0], np.zeros(len(coefficients)))
    return min(found, key=lambda own: own[:2])[2] if found else None


def as_product(sample: Sample, dependency: Dependency) -> Product | None:
    """The dependency is among logarithms."""
    rows, found = sample.complete_rows(dependency.columns), list[tuple[Product, int]]()
    if len(rows) < FEWEST_ROWS:
        return None
    for place in _likely_targets(sample, dependency, is_sum=False)[:4]:
        columns, estimates, _ = _solved_for(place, dependency)
        powers = POWERS[abs(estimates[:, None] - POWERS).argmin(1)]
        if abs(estimates / powers - 1).max() > 0.15 or powers.tolist() == [1]:
            continue
        with np.errstate(all="ignore"):
            if result := _product(sample, columns, sample.amounts_at(columns, rows), powers):
                found.append(result)

    def oddness(result: tuple[Product, int]) -> tuple[bool, int, bool, bool]:
        """A column that was not rounded is the computed one. Else a product is exact where a quotient would not be."""
        powers, rounded_columns = result[0].powers.values(), result[1]
        is_exact_quotient = min(powers) < 0 and not rounded_columns and result[0].relative_tolerance < 2e-9
        return any(own % 1 for own in powers), rounded_columns, bool(sample.steps[result[0].target]), is_exact_quotient

    return min(found, key=oddness)[0] if found else None
