"""How well a calibrated method filled those held-out cells that resemble the table's own gaps."""

from collections.abc import Sequence

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.calibration.evidence import SAMPLE_CELLS, Accuracy, ColumnEvidence
from imputo.calibration.fitting import Calibrator


def _is_right(calibrator: Calibrator, column: int, fill: Floats, truth: Floats) -> Mask:
    if calibrator.calibration.categories[column]:
        return fill == truth
    return abs(fill - truth) <= calibrator.calibration.domains.of(column).tolerance


def _accuracy(calibrator: Calibrator, column: int, simple_fills: Sequence[Floats]) -> Accuracy:
    at, known = np.flatnonzero(calibrator.held_out[column].typical), calibrator.observed[column]
    truth, fill = calibrator.held_out[column].truth[at], calibrator.fills(column, at, with_intervals=False)[0]
    is_category, domain = calibrator.calibration.categories[column], calibrator.calibration.domains.of(column)
    baseline = np.full_like(truth, np.bincount(known.astype(int)).argmax() if is_category else known.mean())
    if circle := calibrator.schema.circles.get(column):
        baseline = circle.near(baseline, truth)
    baselines = [baseline, *(circle.near(own[at], truth) if circle else own[at] for own in simple_fills)]
    fills = [fill, *(own if is_category else domain.obey(own) for own in baselines)]
    right = [float(_is_right(calibrator, column, own, truth).mean()) for own in fills]
    accuracy = Accuracy(len(truth), right[0], right[1], related_right=max(right[2:], default=None))
    if not is_category:
        errors = [float(np.sqrt(np.square(own - truth).mean())) for own in fills]
        accuracy.rmse, accuracy.baseline_rmse, accuracy.related_rmse = *errors[:2], min(errors[2:], default=None)
    return accuracy


def assess(calibrator: Calibrator, column: int, imputed: Floats, simple_fills: Sequence[Floats] = ()) -> ColumnEvidence:
    """`simple_fills` are what baselines that know of related rows make of the held-out cells."""
    random = calibrator.randoms[column]

    def sample(cells: np.ndarray) -> np.ndarray:
        return random.choice(cells, min(len(cells), SAMPLE_CELLS), replace=False)

    at = sample(np.flatnonzero(calibrator.held_out[column].typical))
    fill, certainty, intervals = calibrator.fills(column, at, with_intervals=True)
    truth, samples = calibrator.held_out[column].truth[at], (sample(calibrator.observed[column]), sample(imputed))
    right = _is_right(calibrator, column, fill, truth)
    return ColumnEvidence(
        _accuracy(calibrator, column, simple_fills), *samples, truth, fill, certainty, right, intervals
    )
