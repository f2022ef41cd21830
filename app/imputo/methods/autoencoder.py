"""Denoising autoencoders, plain or variational, with or without Monte Carlo dropout in the decoder:

Miok, Nguyen-Doan, Robnik-Sikonja and Zaharie, "Multiple Imputation for Biomedical Data using Monte Carlo
Dropout Autoencoders".
"""

import math
from functools import partial
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from imputo.methods.base import Estimate, Method, with_options
from imputo.methods.options import Options
from imputo.numerics.matrix import Encoder, Matrix, Run
from imputo.numerics.networks import Dense, descend, dropout, hide_at_random, log_softmax_by_column
from imputo.stored import stored

BATCHES_IN_SMALLEST_EPOCH = 4
CURVE_POINTS = 50
OUTPUTS_AT_ONCE = 4_000_000


class AutoencoderOptions(Options):
    hidden: list[Annotated[int, Field(ge=1, le=2048)]] = Field(
        [80, 20], min_length=1, max_length=4, description="The encoder's hidden layers; the decoder mirrors them."
    )
    latent: int = Field(20, ge=1, le=1024, description="Size of the code.")
    dropout: float = Field(0.2, ge=0, le=0.9, description="Dropout rate of the hidden layers.")
    epochs: int = Field(300, ge=1, le=10_000, description="Passes over the rows.")
    most_steps: int = Field(2500, ge=1, le=1_000_000, description="Ends training early on a large table.")
    batch_size: int = Field(256, ge=2, le=8192, description="Rows in a step, at most.")
    learning_rate: float = Field(0.005, gt=0, le=0.5, description="Adam's first rate; it falls linearly.")


class VariationalOptions(AutoencoderOptions):
    kl_weight: float = Field(0.01, ge=0, le=100, description="Weight of the Kullback-Leibler term.")


class _Passes(Options):
    passes: int = Field(50, ge=2, le=200, description="Dropout passes that are averaged.")


class McdOptions(_Passes, AutoencoderOptions):
    pass


class McdVariationalOptions(_Passes, VariationalOptions):
    pass


def _network_inputs(encoded: Tensor, gaps: Tensor, owners: Tensor) -> Tensor:
    return torch.cat([encoded.masked_fill(gaps[:, owners], 0), gaps.to(encoded.dtype)], 1)


@stored("autoencoder")
class Autoencoder:
    member_names: ClassVar[list[str]] = ["autoencoder"]
    encoder: Encoder
    compress: Dense
    expand: Dense
    # For each hidden layer [passes, 1, units]. All rows share them, so a row's fill ignores its batch.
    dropout_masks: list[Tensor]

    def _gap_outputs(self, values: Tensor) -> list[Tensor]:
        """For each column, [gaps, passes, slots]."""
        gaps = values.isnan()
        code = self.compress(_network_inputs(self.encoder.encode(values), gaps, self.encoder.owners))
        mean_code = code[None, :, : self.expand.weights[0].shape[1]]
        blocks = self.expand(mean_code, self.dropout_masks).transpose(0, 1).split(self.encoder.widths, 2)
        return [block[rows] for block, rows in zip(blocks, gaps.T, strict=True)]

    def predict(self, values: Tensor) -> list[Estimate]:
        outputs_in_row = self.encoder.width * max(map(len, self.dropout_masks), default=1)
        pieces = [self._gap_outputs(piece) for piece in values.split(max(1, OUTPUTS_AT_ONCE // outputs_in_row))]
        estimates = []
        for column, count in enumerate(self.encoder.levels):
            block = torch.cat([piece[column] for piece in pieces])
            block = block.softmax(2) if count else block
            passes = self.encoder.decode(column, block)
            fill = passes.mean(1, keepdim=True)
            if self.dropout_masks:
                variance = (block - block.mean(1, keepdim=True)).square().mean(1).sum(1, keepdim=True)
                estimates.append(Estimate(fill, (variance + 1e-8).log(), passes.argmax(2) if count else passes[..., 0]))
            else:
                estimates.append(Estimate(fill, values.new_zeros(len(fill), 0)))
        return estimates


def fit(data: Matrix, options: AutoencoderOptions, run: Run) -> Autoencoder:
    encoder = Encoder.fit(data)
    owners, columns = encoder.owners, len(data.levels)
    is_category = torch.tensor(data.levels, device=run.device)[owners] > 0
    kl_weight = options.kl_weight if isinstance(options, VariationalOptions) else None
    code_size = options.latent * (1 if kl_weight is None else 2)
    compress = Dense.create([encoder.width + columns, *options.hidden, code_size], run).trainable(True)
    expand = Dense.create([options.latent, *reversed(options.hidden), encoder.width], run).trainable(True)
    optimiser = torch.optim.Adam([*compress.parameters, *expand.parameters], fused=True)
    encoded, gaps = encoder.encode(data.values).float().nan_to_num(), data.values.isnan()
    batch = min(options.batch_size, max(32, len(encoded) // BATCHES_IN_SMALLEST_EPOCH))
    steps = min(options.most_steps, options.epochs * math.ceil(len(encoded) / batch))
    history = encoded.new_zeros(steps)  # read once at the end, so that no step waits for the device
    for step in range(steps):
        rows = run.integers(len(encoded), batch)
        truth, unknown, hidden = encoded[rows], gaps[rows], hide_at_random(batch, columns, run)
        keep = [dropout(options.dropout, run, batch, units) for units in (*options.hidden, *reversed(options.hidden))]
        code = compress(_network_inputs(truth, unknown | hidden, owners), keep[: len(options.hidden)])
        penalty: Tensor | float = 0.0
        if kl_weight is not None:
            mean, log_variance = code.chunk(2, 1)
            variance = log_variance.clamp(-20, 10).exp()
            code = mean + variance.sqrt() * run.normal(*mean.shape)
            penalty = kl_weight * (mean.square() + variance - variance.log() - 1).sum() / 2
        outputs = expand(code, keep[len(options.hidden) :])
        losses = (outputs - truth).square()
        if any(data.levels):
            losses = torch.where(is_category, -truth * log_softmax_by_column(outputs, owners, columns), losses)
        # Hidden cells count most: copying a visible cell is not what the network will be asked to do.
        weights = (~unknown * torch.where(hidden, 1.0, 0.1))[:, owners]
        loss = ((losses * weights).sum() + penalty) / batch
        descend(optimiser, loss, options.learning_rate * (1 - step / steps))
        history[step] = loss.detach()
        run.report((step + 1) / steps)
    for stretch in history.cpu().tensor_split(min(steps, CURVE_POINTS)):
        run.record("Autoencoder loss", float(stretch.mean()))
    masks: list[Tensor] = []
    if isinstance(options, _Passes):
        masks = [dropout(options.dropout, run, options.passes, 1, units) for units in reversed(options.hidden)]
    return Autoencoder(encoder, compress.trainable(False), expand.trainable(False), masks)


_with_passes = partial(Method, prepare=with_options(fit), raw_output="dropout_passes")
AE = Method("ae", "Denoising autoencoder.", AutoencoderOptions, with_options(fit))
VAE = Method("vae", "Denoising variational autoencoder.", VariationalOptions, with_options(fit))
MCD_AE = _with_passes("mcd-ae", "Autoencoder with Monte Carlo dropout in its decoder.", McdOptions)
MCD_VAE = _with_passes("mcd-vae", "Variational autoencoder with Monte Carlo dropout.", McdVariationalOptions)
