"""Drops a column's regression where the blend gives it little weight, which makes fills faster and files smaller."""

import numpy as np

from imputo.calibration.blending import Blend
from imputo.calibration.holdout import HeldOut
from imputo.methods.ensemble import Ensemble
from imputo.methods.regressions import Regressions
from imputo.schema.variables import Schema

LEAST_WEIGHT = 0.06


def prune(ensemble: Ensemble, held_out: list[HeldOut], schema: Schema) -> None:
    """The first estimate stands in for a dropped one. It does so in the held-out cells too, so calibration holds."""
    # Every member after the mixtures gives one estimate, so they are counted from the end.
    from_the_end = zip(reversed(range(len(ensemble.names))), reversed(ensemble.members), strict=False)
    regressions = {estimate: member for estimate, member in from_the_end if isinstance(member, Regressions)}
    if not regressions:
        return
    blend = Blend.fit(held_out)[0]
    weights = np.maximum(blend.few_gaps, blend.many_gaps)
    for estimate, member in regressions.items():
        for column in np.flatnonzero(weights[:, estimate] < LEAST_WEIGHT).tolist():
            if column not in schema.circles:  # A circle has two regressions.
                member.by_column[column] = None
                held_out[column].estimates[:, estimate] = held_out[column].estimates[:, 0]
