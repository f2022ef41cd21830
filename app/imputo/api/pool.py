"""/pool"""

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import Field

from imputo.api import examples
from imputo.api.common import NO_QUERY, Input
from imputo.errors import InvalidInputError
from imputo.uncertainty.pooling import Pooled, pool

router = APIRouter(tags=["impute"])

Spreads = Annotated[list[Annotated[float, Field(ge=0, le=1e100)]], Field(max_length=10_000)]


class PoolIn(Input):
    estimates: list[Annotated[float, Field(ge=-1e100, le=1e100)]] = Field(max_length=10_000, description="One a draw.")
    variances: Spreads | None = None
    standard_errors: Spreads | None = Field(None, description="In place of `variances`.")
    df_complete: float | None = Field(
        None, gt=0, le=1e15, description="Degrees of freedom without gaps. Default: infinite."
    )
    level: float = Field(0.95, gt=0, lt=1)


@router.post("/pool", dependencies=NO_QUERY)
def pool_estimates(body: Annotated[PoolIn, Body(examples=[examples.POOL])]) -> Pooled:
    """Combine one estimate from each draw by Rubin's rules."""
    if (body.variances is None) == (body.standard_errors is None):
        raise InvalidInputError("Give either variances or standard_errors.")
    variances = body.variances or [error**2 for error in body.standard_errors or ()]
    return pool(body.estimates, variances, body.df_complete, body.level)
