"""How several group columns stand to each other."""

import numpy as np

from imputo.array_types import Indices
from imputo.structure.finding.survey import Label, Survey
from imputo.structure.finding.trial import Trial, joint_codes


def _stray_share(inner: Indices, outer: Indices) -> float:
    """The share of the rows that are not in the outer group where their inner label is most often."""
    known = (inner >= 0) & (outer >= 0)
    if not known.any():
        return 1.0
    width = outer.max() + 1
    pairs, counts = np.unique(inner[known] * width + outer[known], return_counts=True)
    most = np.zeros(inner.max() + 1)
    np.maximum.at(most, pairs // width, counts)
    return float(1 - most.sum() / known.sum())


def is_nested(inner: Label, outer: Label) -> bool:
    return _stray_share(inner.codes, outer.codes) <= 0.02


def outermost_first(survey: Survey, labels: tuple[Label, ...]) -> list[Label]:
    """A column comes after those that it is nested in. Among the rest, the one whose mates tell more is the outer."""
    if len(labels) < 2:
        return list(labels)

    def place(label: Label) -> tuple[int, float]:
        plain = Label(label.position, label.codes, is_named=True)  # so that found and declared ones are alike
        return sum(is_nested(label, other) for other in labels), -Trial(survey, (plain,), None).gains.group

    return sorted(sorted(labels, key=lambda label: label.position), key=place)


def relative_levels(labels: list[Label]) -> list[int]:
    """The levels whose labels recur in several outer groups.

    Such a label needs the outer one beside it, so a gap in that loses the row's group. The lesser harm decides.
    """
    relative, outer = [], labels[0].codes
    for level, label in enumerate(labels[1:], 1):
        if _stray_share(label.codes, outer) > np.mean(outer < 0) / 4:
            relative.append(level)
            outer = joint_codes(Label(label.position, outer, False), label)
        else:
            outer = label.codes
    return relative
