"""The papers' methods as members of `auto`, with shorter training."""

from imputo.methods.auto.efforts import Effort
from imputo.methods.contract import MemberPlan
from imputo.numerics.matrix import Matrix

MOST_PARAMETERS = 10_000_000


def plan(data: Matrix, effort: Effort) -> list[MemberPlan]:
    if not effort.papers:
        return []
    from imputo.methods import autoencoder, ua_adv  # Their options need pydantic, and nothing else here does.

    if ua_adv.parameter_count(data.schema.levels) > MOST_PARAMETERS:
        return []
    adversarial = ua_adv.UaAdvOptions(cycles=5, discriminator_steps=10)
    variational = autoencoder.McdVariationalOptions(most_steps=1000, passes=10)
    return [
        MemberPlan("ua-adv-mlp", lambda fold, context: ua_adv.fit(fold, adversarial, context, linear=False)),
        MemberPlan("mcd-vae", lambda fold, context: autoencoder.fit(fold, variational, context)),
    ]
