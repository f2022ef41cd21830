"""A member that learns every pattern of gaps at once: a residual network that restores hidden cells.

It is a denoising autoencoder (Vincent et al. 2008) whose input is the visible cells and the mask. The loss is Huber's
on hidden numbers, and the cross-entropy on hidden categories.
"""

from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from imputo.methods.auto.efforts import Effort
from imputo.methods.contract import Batch, Estimates, MemberPlan
from imputo.methods.denoising import Denoising
from imputo.numerics.backend import CPU, to_host
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.networks import Dense, OneHotEncoder, descend, dropout, moved, on_device
from imputo.stored import stored

FEWEST_ROWS = 100
FEWEST_STEPS = 400
UNITS = 128
BLOCKS = 3
BATCH = 256
RAMPS = 12


@stored("masked-network")
class MaskedNetwork:
    encoder: OneHotEncoder
    numeric: Tensor  # the features that hold numbers
    knots: Tensor  # [numbers, ramps + 1]: quantiles
    entry: Dense
    blocks: list[Dense]
    head: Dense

    def _inputs(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """Adds ramps between quantiles (Gorishniy et al. 2022) to the features. Also gives each input's column."""
        low, high = self.knots[:, :-1], self.knots[:, 1:]
        ramps = ((encoded[:, self.numeric, None] - low) / (high - low).clamp(min=1e-6)).clamp(0, 1) - 0.5
        owners = self.encoder.owners
        features = torch.cat([2 * (encoded / 2).asinh(), ramps.flatten(1)], 1).nan_to_num()
        return features, torch.cat([owners, owners[self.numeric].repeat_interleave(low.shape[1])])

    def _outputs(self, features: Tensor, owners: Tensor, gaps: Tensor, keep: list[Tensor] | None = None) -> Tensor:
        state = self.entry(torch.cat([features * ~gaps[:, owners], gaps.to(features.dtype)], 1))
        for index, block in enumerate(self.blocks):
            state = state + block(functional.layer_norm(state, state.shape[1:]), keep and keep[index : index + 1])
        return self.head(state)

    @classmethod
    def fit(cls, data: Matrix, steps: int, context: FitContext) -> Self:
        table, steps = Denoising(data, context), max(FEWEST_STEPS, round(steps * min(3.0, len(data.values) / 6000)))
        encoder, encoded, numeric = table.encoder, table.encoded, (~table.is_category).nonzero()[:, 0]
        ranks = torch.linspace(0, 1, RAMPS + 1, dtype=torch.float64, device=context.device)
        knots = encoded[:, numeric].nanquantile(ranks, dim=0).T.nan_to_num() if len(numeric) else ranks[None][:0]
        entry = Dense.create([encoder.width + RAMPS * len(numeric) + len(encoder.levels), UNITS], context)
        blocks = [Dense.create([UNITS, UNITS, UNITS], context) for _ in range(BLOCKS)]
        model = cls(encoder, numeric, knots, entry, blocks, Dense.create([UNITS, encoder.width], context))
        layers = [model.entry, *model.blocks, model.head]
        parameters = [parameter for layer in layers for parameter in layer.trainable(True).parameters]
        optimiser = torch.optim.AdamW(parameters, weight_decay=0.1, betas=(0.9, 0.98), fused=True)
        inputs, owners = model._inputs(encoded)
        inputs = inputs.float()
        # Drawing dropout masks costs as much as the layers do, so batches take theirs from a pool.
        pool = dropout(0.15, context, 8 * BATCH, UNITS)
        starts = context.integers(7 * BATCH, steps, BLOCKS).tolist()
        for step in range(steps):
            rows, hidden = table.draw(BATCH)
            truth, unknown = table.targets[rows], table.gaps[rows]
            keep = [pool[start : start + BATCH] for start in starts[step]]
            outputs = model._outputs(inputs[rows], owners, unknown | hidden, keep)
            losses = table.losses(outputs, truth, 2 * functional.huber_loss(outputs, truth, reduction="none", delta=3))
            loss = (losses * (hidden & ~unknown)[:, table.owners]).sum() / BATCH
            descend(optimiser, loss, 0.004 * min((step + 1) / (0.05 * steps), 1 - step / steps))
            if step % 100 == 0:
                context.record("Network: loss on hidden cells", loss.item())
            context.report((step + 1) / steps)
        for layer in layers:
            layer.trainable(False)
        return moved(model, CPU)

    def predict(self, batch: Batch) -> Estimates:
        model, values, found = on_device(self, batch.device), batch.tensor(), {}
        outputs = model._outputs(*model._inputs(model.encoder.encode(values)), values.isnan()).cpu()
        for column in batch.spans:
            block = outputs[torch.from_numpy(batch.rows_of(column)), self.encoder.features(column)]
            found[column] = to_host(block.softmax(1) if batch.levels[column] else self.encoder.decode(column, block))
        return Estimates.by_column(batch, found)


def plan(data: Matrix, effort: Effort) -> list[MemberPlan]:
    if not effort.network_steps or len(data.values) < FEWEST_ROWS:
        return []
    return [MemberPlan("network", lambda fold, context: MaskedNetwork.fit(fold, effort.network_steps, context))]
