"""The papers' methods as members of `auto`, with shorter training."""

from imputo.methods import autoencoder, ua_adv
from imputo.methods.base import Predictor
from imputo.numerics.matrix import Matrix, Run

MOST_PARAMETERS = 10_000_000


def are_affordable(data: Matrix) -> bool:
    return ua_adv.parameter_count(data) <= MOST_PARAMETERS


def fit_papers(data: Matrix, run: Run) -> dict[str, Predictor]:
    adversarial = ua_adv.UaAdvOptions(cycles=5, discriminator_steps=10)
    variational = autoencoder.McdVariationalOptions(most_steps=1000, passes=10)
    return {
        ua_adv.UA_ADV_MLP.name: ua_adv.fit(data, adversarial, run.part(0, 0.7), linear=False),
        autoencoder.MCD_VAE.name: autoencoder.fit(data, variational, run.part(0.7, 1)),
    }
