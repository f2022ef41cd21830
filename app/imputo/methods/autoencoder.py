"""Denoising autoencoders, plain or variational, with or without Monte Carlo dropout in the decoder.

The loss is the squared error of numbers and the cross-entropy of categories, over observed cells of which some are
hidden from the input. A variational one adds kl_weight * KL(N(mean, variance) || N(0, 1)) of its code. With dropout
left on, the fill is the mean of several passes. The source is Miok, Nguyen-Doan, Robnik-Sikonja and Zaharie,
"Multiple Imputation for Biomedical Data using Monte Carlo Dropout Autoencoders".
"""

import math
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from imputo.methods.contract import Batch, Estimates
from imputo.methods.denoising import Denoising
from imputo.methods.method import Method, Options, alone
from imputo.numerics.backend import CPU, to_host
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.networks import Dense, OneHotEncoder, descend, dropout, moved, on_device
from imputo.stored import stored

BATCHES_IN_SMALLEST_EPOCH = 4
CURVE_POINTS = 50
MOST_DROPOUT_PASSES = 200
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
    passes: int = Field(50, ge=2, le=MOST_DROPOUT_PASSES, description="Dropout passes that are averaged.")


class McdOptions(_Passes, AutoencoderOptions):
    pass


class McdVariationalOptions(_Passes, VariationalOptions):
    pass


def _network_inputs(encoded: Tensor, gaps: Tensor, owners: Tensor) -> Tensor:
    return torch.cat([encoded.masked_fill(gaps[:, owners], 0), gaps.to(encoded.dtype)], 1)


@stored("autoencoder")
class Autoencoder:
    encoder: OneHotEncoder
    compress: Dense
    expand: Dense
    # For each hidden layer [passes, 1, units]. All rows share them, so a row's fill ignores its batch.
    dropout_masks: list[Tensor]

    def _passes(self, values: Tensor) -> list[Tensor]:
        """Each column's outputs in the rows where it has a gap, as [gaps, passes, features]."""
        gaps = values.isnan()
        code = self.compress(_network_inputs(self.encoder.encode(values), gaps, self.encoder.owners))
        mean_code = code[None, :, : self.expand.weights[0].shape[1]]
        blocks = self.expand(mean_code, self.dropout_masks).transpose(0, 1).split(self.encoder.widths, 2)
        return [block[rows] for block, rows in zip(blocks, gaps.T, strict=True)]

    def predict(self, batch: Batch) -> Estimates:
        """With dropout, the signal is the log of the variance of the passes."""
        model, found, signals, raw = on_device(self, batch.device), {}, {}, {}
        widest = max(len(bias) for bias in self.expand.biases)
        outputs_in_row = widest * max(map(len, self.dropout_masks), default=1)
        pieces = list(map(model._passes, batch.tensor().split(max(1, OUTPUTS_AT_ONCE // outputs_in_row))))
        for column in batch.spans:
            wanted = np.isnan(batch.values[:, column]).cumsum()[batch.rows_of(column)] - 1
            block = torch.cat([piece[column] for piece in pieces])[torch.from_numpy(wanted)]
            block = block.softmax(2) if batch.levels[column] else block
            passes = to_host(model.encoder.decode(column, block))
            found[column] = passes.mean(1)
            if self.dropout_masks:
                signals[column] = np.log(to_host(block).var(1).sum(1, keepdims=True) + 1e-8)
                raw[column] = passes.argmax(2) if batch.levels[column] else passes[..., 0]
        return replace(Estimates.by_column(batch, found, signals), raw=raw)


def fit(data: Matrix, options: AutoencoderOptions, context: FitContext) -> Autoencoder:
    table = Denoising(data, context)
    encoder, owners, (count, columns) = table.encoder, table.owners, data.values.shape
    kl_weight = options.kl_weight if isinstance(options, VariationalOptions) else None
    code_size = options.latent * (1 if kl_weight is None else 2)
    compress = Dense.create([encoder.width + columns, *options.hidden, code_size], context).trainable(True)
    expand = Dense.create([options.latent, *reversed(options.hidden), encoder.width], context).trainable(True)
    optimiser = torch.optim.Adam([*compress.parameters, *expand.parameters], fused=True)
    batch = min(options.batch_size, max(32, count // BATCHES_IN_SMALLEST_EPOCH))
    steps = min(options.most_steps, options.epochs * math.ceil(count / batch))
    history = table.targets.new_zeros(steps)  # It is read at the end, so that no step waits for the device.
    for step in range(steps):
        rows, hidden = table.draw(batch)
        truth, unknown = table.targets[rows], table.gaps[rows]
        keep = [dropout(options.dropout, context, batch, units) for units in options.hidden + options.hidden[::-1]]
        code = compress(_network_inputs(truth, unknown | hidden, owners), keep[: len(options.hidden)])
        penalty: Tensor | float = 0.0
        if kl_weight is not None:
            mean, log_variance = code.chunk(2, 1)
            variance = log_variance.clamp(-20, 10).exp()
            code = mean + variance.sqrt() * context.normal(*mean.shape)
            penalty = kl_weight * (mean.square() + variance - variance.log() - 1).sum() / 2
        outputs = expand(code, keep[len(options.hidden) :])
        losses = table.losses(outputs, truth, (outputs - truth).square())
        # Hidden cells count most: copying a visible cell is not what the network will be asked to do.
        weights = (~unknown * torch.where(hidden, 1.0, 0.1))[:, owners]
        loss = ((losses * weights).sum() + penalty) / batch
        descend(optimiser, loss, options.learning_rate * (1 - step / steps))
        history[step] = loss.detach()
        context.report((step + 1) / steps)
    for stretch in history.cpu().tensor_split(min(steps, CURVE_POINTS)):
        context.record("Autoencoder loss", float(stretch.mean()))
    masks: list[Tensor] = []
    if isinstance(options, _Passes):
        masks = [dropout(options.dropout, context, options.passes, 1, units) for units in reversed(options.hidden)]
    return moved(Autoencoder(encoder, compress.trainable(False), expand.trainable(False), masks), CPU)


_plan = alone("autoencoder", fit)
_with_passes = partial(Method, plan=_plan, raw_output="dropout_passes", is_network=True)
AE = Method("ae", "Denoising autoencoder.", AutoencoderOptions, _plan, is_network=True)
VAE = Method("vae", "Denoising variational autoencoder.", VariationalOptions, _plan, is_network=True)
MCD_AE = _with_passes("mcd-ae", "Autoencoder with Monte Carlo dropout in its decoder.", McdOptions)
MCD_VAE = _with_passes("mcd-vae", "Variational autoencoder with Monte Carlo dropout.", McdVariationalOptions)
