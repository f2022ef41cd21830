"""Says in plain words how well a model fills a column."""

import math
from dataclasses import dataclass
from typing import Literal

from imputo.calibration.evidence import Accuracy, ColumnEvidence
from imputo.errors import counted
from imputo.reports.pages import share

FEWEST_CELLS = 20
SMALLEST_GAIN, USEFUL_GAIN, STRONG_GAIN = 0.05, 0.25, 0.6
MORE_OFTEN_RIGHT = 0.1
BEYOND_CHANCE = 1.645  # standard errors
OVERCONFIDENT_BY = 0.05
SURELY = 3  # standard errors, since a table has many columns

Tone = Literal["good", "fair", "poor"]


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    detail: str


@dataclass(frozen=True)
class Baseline:
    name: str  # as it ends the words "less error than"
    right: float
    rmse: float | None
    uses_related_rows: bool = False


def _error(figures: Accuracy | Baseline) -> float:
    return 1 - figures.right if figures.rmse is None else figures.rmse


def _plain_baseline(accuracy: Accuracy) -> Baseline:
    name = "its mode" if accuracy.rmse is None else "its mean"
    return Baseline(name, accuracy.baseline_right, accuracy.baseline_rmse)


def stronger_baseline(accuracy: Accuracy, has_groups: bool = False, has_time: bool = False) -> Baseline:
    plain = _plain_baseline(accuracy)
    if accuracy.related_right is None:
        return plain
    names = ["interpolation"] if has_time else []
    if has_groups or not has_time:
        names.append("the group's mode" if accuracy.rmse is None else "the group's mean")
    related = Baseline(" or ".join(names), accuracy.related_right, accuracy.related_rmse, uses_related_rows=True)
    return min(plain, related, key=_error)


def _gain(accuracy: Accuracy, baseline: Baseline) -> float:
    """The share of the baseline's error that the model removes."""
    return 1 - _error(accuracy) / _error(baseline) if _error(baseline) else 0.0


def _beats_chance(evidence: ColumnEvidence, baseline: Baseline) -> bool:
    """Against the mean it pairs absolute errors, which one outlier cannot decide as it would squared ones.

    A model keeps no single fills of the related baselines, so their error is taken as given.
    """
    truth, fill, accuracy = evidence.truth, evidence.fill, evidence.accuracy
    if baseline.uses_related_rows:
        losses, power = (fill != truth, 1) if accuracy.rmse is None else ((fill - truth) ** 2, 2)
        saving = _error(baseline) ** power - _error(accuracy) ** power
        return bool(saving > BEYOND_CHANCE * losses.std() / math.sqrt(accuracy.cells))
    if evidence.interval is None:
        savings = (fill == truth).astype(float) - (truth == 0)  # the mode's code is 0
    else:
        savings = abs(evidence.observed.mean() - truth) - abs(fill - truth)
    return bool(savings.mean() > BEYOND_CHANCE * savings.std() / math.sqrt(len(savings)))


def _skill(evidence: ColumnEvidence, baseline: Baseline) -> Verdict:
    accuracy = evidence.accuracy
    gain = _gain(accuracy, baseline)
    if accuracy.cells < FEWEST_CELLS:
        return Verdict("poor", "Too few values to tell", f"Only {counted(accuracy.cells, 'cell')} could be tested.")
    detail = f"{share(gain)} less error than {baseline.name}"
    if gain >= SMALLEST_GAIN and _beats_chance(evidence, baseline):
        if gain < USEFUL_GAIN:
            return Verdict("fair", "Weak", f"Only {detail}.")
        return Verdict("good", "Strong" if gain >= STRONG_GAIN else "Useful", f"{detail}.")
    if baseline.uses_related_rows:
        return _level_with_related_rows(evidence, baseline)
    if gain >= SMALLEST_GAIN:
        return Verdict("poor", f"Not shown to beat {baseline.name}", f"{detail}, which could be chance.")
    if accuracy.right - baseline.right > MORE_OFTEN_RIGHT and _beats_chance(evidence, baseline):
        return Verdict("fair", "Weak", "More often close than its mean, but the large errors stay as large.")
    return Verdict("poor", f"No better than {baseline.name}", "Treat these fills as placeholders.")


def _level_with_related_rows(evidence: ColumnEvidence, baseline: Baseline) -> Verdict:
    """Such fills are no placeholders if that baseline is good itself, so the mean tells what they are worth."""
    accuracy = evidence.accuracy
    against_the_mean, gain = _skill(evidence, _plain_baseline(accuracy)), _gain(accuracy, baseline)
    if _error(accuracy) == 0:
        return Verdict("good", "Exact", f"Every tested fill was right, as with {baseline.name}.")
    if _error(accuracy) > (1 + USEFUL_GAIN) * _error(baseline):
        return Verdict("poor", f"Worse than {baseline.name}", against_the_mean.detail)
    headline = "Not shown to beat" if gain >= SMALLEST_GAIN else "No better than"
    tone: Tone = "poor" if against_the_mean.tone == "poor" else "fair"
    return Verdict(tone, f"{headline} {baseline.name}", against_the_mean.detail)


def judge(evidence: ColumnEvidence, baseline: Baseline) -> Verdict:
    verdict = _skill(evidence, baseline)
    stated, right = evidence.certainty, evidence.right
    if (stated - right).sum() > max(OVERCONFIDENT_BY * len(right), SURELY * math.sqrt((stated * (1 - stated)).sum())):
        caution = f"Its certainty is too high: {share(stated.mean())} stated, {share(right.mean())} right."
        return Verdict(verdict.tone, verdict.headline, f"{verdict.detail} {caution}")
    return verdict
