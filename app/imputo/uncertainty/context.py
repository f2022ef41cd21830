"""What a row's observed cells say about how hard its gaps are, whichever method fills them."""

from typing import Self

import torch
from torch import Tensor

from imputo.numerics.conditioning import GappedRows
from imputo.numerics.matrix import Encoder, Matrix, Run
from imputo.numerics.mixture import Mixture, fit_single
from imputo.stored import stored

GAP_SHARE, UNEXPLAINED = 0, 1  # the positions of those features in what `describe` gives
FAR_OUTSIDE = 1.0  # standard deviations past the training range


@stored("context")
class ContextModel:
    encoder: Encoder
    linear: Mixture
    low: Tensor
    high: Tensor

    @classmethod
    def fit(cls, data: Matrix, run: Run) -> Self:
        encoder = Encoder.fit(data, most_slots=4)
        encoded = encoder.encode(data.values[run.subset(len(data.values), 4000)])
        # Generous noise keeps this model from remembering the held-out cells, which it sees too.
        linear = fit_single(encoded, encoded.new_full((encoder.width,), 0.02), run)
        return cls(
            encoder, linear, data.values.nan_to_num(torch.inf).amin(0), data.values.nan_to_num(-torch.inf).amax(0)
        )

    def describe(self, values: Tensor) -> list[Tensor]:
        """For each column's gaps: the share of the other cells that are gaps too, how much a linear model leaves
        unexplained given this pattern, and how unusual the observed cells are."""
        gaps = values.isnan()
        gap_share = (gaps.sum(1).double() - 1) / max(1, gaps.shape[1] - 1)
        posterior = self.linear.posterior(GappedRows(self.encoder.encode(values)))
        variances = posterior.variances[0] / posterior.surprise[:, None]
        described = []
        for column, at in enumerate(gaps.T):
            unexplained = variances[at, self.encoder.slots(column)].sum(1)
            described.append(torch.stack([gap_share[at], unexplained.log(), posterior.surprise[at].log()], 1))
        return described

    def excess(self, values: Tensor) -> Tensor:
        """How far each cell lies outside the training range, in standard deviations."""
        outside = torch.maximum(self.low - values, values - self.high).clamp(min=0)
        return (outside / self.encoder.spread).nan_to_num().clamp(max=1e6)
