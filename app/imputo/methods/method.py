"""A method as users choose it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from imputo.methods.contract import Member, MemberPlan
from imputo.methods.ensemble import Plan
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    options: type[Options]
    plan: Callable[[Matrix, Any], Plan]  # It takes the whole table and the options.
    draws_pool_validly: bool = False  # This is true only for a method whose draws have passed the pooling check.
    raw_output: str | None = None
    uses_context: bool = True  # whether groups and time are looked for
    is_network: bool = False  # whether training is mostly torch's work, which a GPU can take


def alone(name: str, fit: Callable[[Matrix, Any, FitContext], Member]) -> Callable[[Matrix, Any], Plan]:
    """Plans a method with one estimate."""

    def plan(_: Matrix, options: Options) -> Plan:
        return Plan([MemberPlan(name, lambda data, context: fit(data, options, context))])

    return plan
