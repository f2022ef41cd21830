"""The variational autoencoder with Monte Carlo dropout as a member of `auto`, with shorter training."""

from imputo.methods.auto.efforts import Effort
from imputo.methods.contract import MemberPlan
from imputo.numerics.matrix import Matrix


def plan(data: Matrix, effort: Effort) -> list[MemberPlan]:
    if not effort.variational:
        return []
    from imputo.methods import autoencoder  # Its options need pydantic, and nothing else here does.

    options = autoencoder.McdVariationalOptions(most_steps=1000, passes=10)
    return [MemberPlan("mcd-vae", lambda fold, context: autoencoder.fit(fold, options, context))]
