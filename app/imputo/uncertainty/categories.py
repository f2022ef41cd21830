"""Calibrated probabilities for one category column. The method's ranking of the categories is kept."""

from typing import Self

import torch
from torch import Tensor

from imputo.numerics.matrix import centre_and_spread
from imputo.stored import stored


@stored("category-calibration")
class CategoryCalibration:
    """A temperature that depends on the cell's features, and a share of doubt spread over all categories."""

    centre: Tensor
    spread: Tensor
    parameters: Tensor  # logit of the doubt, log of the sharpness, then a slope for each feature
    least_doubt: float

    @classmethod
    def fit(cls, probabilities: Tensor, features: Tensor, truth: Tensor, repeats: float) -> Self:
        start = features.new_tensor([-4.0] + [0.0] * (1 + features.shape[1]))
        firmness = features.new_tensor([0.15, 2.0] + [20.0] * features.shape[1])
        # No number of successes short of infinity proves that a fill cannot be wrong.
        calibration = cls(*centre_and_spread(features), start.clone().requires_grad_(), 1 / (len(truth) / repeats + 2))
        optimiser = torch.optim.LBFGS([calibration.parameters], max_iter=20, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            chances = calibration.apply(probabilities, features).gather(1, truth.long()[:, None])
            total = -chances.log().sum() / repeats + (firmness * (calibration.parameters - start).square()).sum() / 2
            total.backward()
            return total.detach()

        optimiser.step(loss)
        calibration.parameters = calibration.parameters.detach()
        return calibration

    def apply(self, probabilities: Tensor, features: Tensor, excess: Tensor | None = None) -> Tensor:
        """`excess` is how far each row lies outside the training range; trust fades with it."""
        scaled = ((features - self.centre) / self.spread).clamp(-3, 3)
        sharpness = (self.parameters[1] + scaled @ self.parameters[2:]).clamp(-4, 3).exp()
        tempered = (sharpness[:, None] * probabilities.clamp(min=1e-6).log()).softmax(1)
        trust = (1 - self.least_doubt) * (-self.parameters[0]).sigmoid()
        if excess is not None:
            trust = trust / (1 + excess[:, None] / 2)
        return trust * tempered + (1 - trust) / probabilities.shape[1]
