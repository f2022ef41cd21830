"""A member that learns every pattern of gaps at once: a residual network that restores hidden cells."""

from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn import functional

from imputo.methods.base import Estimate
from imputo.numerics.matrix import Encoder, Matrix, Run
from imputo.numerics.networks import Dense, descend, dropout, hide_at_random, log_softmax_by_column
from imputo.stored import stored

BLOCKS = 3
BATCH = 256
RAMPS = 12


@stored("masked-network")
class MaskedNetwork:
    member_names: ClassVar[list[str]] = ["network"]
    encoder: Encoder
    numeric: Tensor  # the slots that hold numbers
    knots: Tensor  # [numbers, RAMPS + 1]: quantiles
    entry: Dense
    blocks: list[Dense]
    head: Dense

    def _features(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """The slots and ramps between quantiles (Gorishniy et al. 2022), with the column of each feature."""
        low, high = self.knots[:, :-1], self.knots[:, 1:]
        ramps = ((encoded[:, self.numeric, None] - low) / (high - low).clamp(min=1e-6)).clamp(0, 1) - 0.5
        owners = self.encoder.owners
        features = torch.cat([2 * (encoded / 2).asinh(), ramps.flatten(1)], 1).nan_to_num()
        return features, torch.cat([owners, owners[self.numeric].repeat_interleave(RAMPS)])

    def _outputs(self, features: Tensor, owners: Tensor, gaps: Tensor, keep: list[Tensor] | None = None) -> Tensor:
        state = self.entry(torch.cat([features * ~gaps[:, owners], gaps.to(features.dtype)], 1))
        for index, block in enumerate(self.blocks):
            state = state + block(functional.layer_norm(state, state.shape[1:]), keep and keep[index : index + 1])
        return self.head(state)

    @classmethod
    def fit(cls, data: Matrix, units: int, steps: int, run: Run) -> Self:
        encoder, columns = Encoder.fit(data), len(data.levels)
        encoded, gaps = encoder.encode(data.values), data.values.isnan()
        is_category = torch.tensor(data.levels, device=run.device)[encoder.owners] > 0
        numeric = (~is_category).nonzero()[:, 0]
        ranks = torch.linspace(0, 1, RAMPS + 1, dtype=torch.float64, device=run.device)
        knots = encoded[:, numeric].nanquantile(ranks, dim=0).T.nan_to_num() if len(numeric) else ranks[None][:0]
        entry = Dense.create([encoder.width + RAMPS * len(numeric) + columns, units], run)
        blocks = [Dense.create([units, units, units], run) for _ in range(BLOCKS)]
        model = cls(encoder, numeric, knots, entry, blocks, Dense.create([units, encoder.width], run))
        layers = [model.entry, *model.blocks, model.head]
        parameters = [parameter for layer in layers for parameter in layer.trainable(True).parameters]
        optimiser = torch.optim.AdamW(parameters, weight_decay=0.1, betas=(0.9, 0.98), fused=True)
        features, owners = model._features(encoded)
        features, targets, slot_owners = features.float(), encoded.float().nan_to_num(), encoder.owners
        # Drawing dropout masks costs as much as the layers do, so batches take theirs from a pool.
        pool = dropout(0.15, run, 8 * BATCH, units)
        starts = run.integers(7 * BATCH, steps, BLOCKS).tolist()
        for step in range(steps):
            rows, hidden = run.integers(len(targets), BATCH), hide_at_random(BATCH, columns, run)
            truth, unknown = targets[rows], gaps[rows]
            keep = [pool[start : start + BATCH] for start in starts[step]]
            outputs = model._outputs(features[rows], owners, unknown | hidden, keep)
            losses = 2 * functional.huber_loss(outputs, truth, reduction="none", delta=3.0)
            if any(data.levels):
                losses = torch.where(is_category, -truth * log_softmax_by_column(outputs, slot_owners, columns), losses)
            rate = 0.004 * min((step + 1) / (0.05 * steps), 1 - step / steps)
            descend(optimiser, loss := (losses * (hidden & ~unknown)[:, slot_owners]).sum() / BATCH, rate)
            if step % 100 == 0:
                run.record("Network: loss on hidden cells", loss.item())
            run.report((step + 1) / steps)
        for layer in layers:
            layer.trainable(False)
        return model

    def predict(self, values: Tensor) -> list[Estimate]:
        gaps = values.isnan()
        outputs = self._outputs(*self._features(self.encoder.encode(values)), gaps)
        blocks = [outputs[at, self.encoder.slots(column)] for column, at in enumerate(gaps.T)]
        found = [
            block.softmax(1) if count else self.encoder.decode(column, block)
            for column, (block, count) in enumerate(zip(blocks, self.encoder.levels, strict=True))
        ]
        return [Estimate(block[:, None], block[:, :0]) for block in found]
