"""`auto` as users choose it."""

from typing import Literal

from pydantic import Field

from imputo.methods.auto.efforts import EFFORTS
from imputo.methods.auto.fitting import prepare
from imputo.methods.base import Method
from imputo.methods.options import Options


class AutoOptions(Options):
    effort: Literal["fast", "balanced", "best"] = Field("balanced", description="Trades training time for accuracy.")


AUTO = Method(
    "auto",
    "Mixtures, kernel regressions, boosted trees and a network, blended for each column. Its draws pool validly.",
    AutoOptions,
    lambda data, options: prepare(data, EFFORTS[options.effort]),
    budget=lambda options: EFFORTS[options.effort].budget,
    draws_pool_validly=True,
)
