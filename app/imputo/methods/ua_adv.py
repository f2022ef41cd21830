"""The uncertainty-aware adversarial imputer.

Each column has an imputer, which reads the other columns X weighted by their certainty C, and a discriminator, whose
score of a fill becomes that fill's certainty. An imputer's loss is its fit plus lambda times -log D(fill). This is
Algorithm 1 of Hameed and Ali, "Enhancing imputation techniques performance utilizing uncertainty aware predictors and
adversarial learning". Equation numbers are the paper's, and docs/methods.md lists what it leaves open.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from imputo.errors import TooLargeError
from imputo.methods.contract import Batch, Estimates
from imputo.methods.denoising import hide_at_random
from imputo.methods.ensemble import Plan
from imputo.methods.method import Method, Options, alone
from imputo.numerics.backend import CPU, to_host
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.networks import Dense, OneHotEncoder, descend, moved, on_device
from imputo.stored import stored

# The paper's layers widen with the table, so its weights grow with the cube of the columns. Capped, with the square.
WIDEST_LAYER = 64
MOST_PARAMETERS = 15_000_000
MOST_ROWS = 50_000
MOST_CELLS = 2_000_000


class UaAdvOptions(Options):
    adversarial_weight: float = Field(0.1, ge=0, le=100, alias="lambda", description="Weight of the adversarial loss.")
    cycles: int = Field(10, ge=1, le=100, description="Passes over the columns.")
    discriminator_steps: int = Field(20, ge=1, le=2000, description="Steps for a discriminator in each cycle.")
    imputer_steps: int = Field(40, ge=1, le=2000, description="Steps for an imputer in each cycle.")
    batch_size: int = Field(128, ge=2, le=8192, description="Rows in a step.")
    learning_rate: float = Field(0.01, gt=0, le=0.5, description="The first cycle's rate; it falls linearly.")
    optimizer: Literal["adam", "rmsprop"] = Field("adam", description="The optimiser of all networks.")
    noise: float = Field(1.0, gt=0, le=10, description="Noise on a fake number, in standard deviations.")
    certainty_weighting: bool = Field(True, description="False gives the paper's ablation: unweighted inputs.")


@dataclass
class _Table:
    """The paper's X and C, with one entry a feature."""

    filled: Tensor
    certainty: Tensor


@stored("ua-adv")
class UaAdv:
    """So that all columns' networks have one shape, each reads every feature, with its own column's set to zero.

    A column's own value travels apart, as a block that is padded to the width of the widest column.
    """

    encoder: OneHotEncoder
    means: Tensor
    order: list[int]
    cycles: int
    certainty_weighting: bool
    imputers: Dense
    discriminators: Dense

    def start(self, values: Tensor, dtype: torch.dtype) -> _Table:
        """Takes steps 1 and 2. Features are centred, so that a mean fill and a certainty of zero both read as zero."""
        centred = (self.encoder.encode(values) - self.means).to(dtype)
        return _Table(centred.nan_to_num(), (~centred.isnan()).to(dtype))

    def inputs(self, filled: Tensor, certainty: Tensor) -> Tensor:
        """These are equations 2 and 5."""
        return filled * certainty if self.certainty_weighting else filled

    def _refill(self, table: _Table, rows: Tensor, column: int, imputer: Dense, discriminator: Dense) -> None:
        """Fills the column's gaps, and scores them by equation 4."""
        features, others, width = self.encoder.features(column), table.filled[rows], self.encoder.widths[column]
        others[:, features] = 0
        outputs = imputer(self.inputs(others, table.certainty[rows]))
        block = outputs[:, :width].clamp(-1e4, 1e4)
        if self.encoder.levels[column]:
            block = block.softmax(1) - self.means[features].to(block.dtype)
        padded = functional.pad(block, (0, outputs.shape[1] - width))
        table.filled[rows, features] = block
        table.certainty[rows, features] = discriminator(torch.cat([others, padded], 1)).sigmoid()

    @torch.no_grad()
    def refill(self, table: _Table, gaps: list[Tensor], cycles: int) -> None:
        """It takes one column after another, so that each reads the newest fills of the rest."""
        stacks, dtype = (self.imputers, self.discriminators), table.filled.dtype
        networks = {j: [stack.one_of_stack(j, dtype) for stack in stacks] for j in self.order if len(gaps[j])}
        for column in list(networks) * cycles:
            self._refill(table, gaps[column], column, *networks[column])

    def predict(self, batch: Batch) -> Estimates:
        """The signal is the logit of the discriminator's score."""
        model, values, found, signals, raw = on_device(self, batch.device), batch.tensor(), {}, {}, {}
        table = model.start(values, torch.float64)
        model.refill(table, _rows_by_column(values.isnan()), self.cycles)
        for column in batch.spans:
            rows, features = torch.as_tensor(batch.rows_of(column), device=batch.device), self.encoder.features(column)
            found[column] = to_host(model.encoder.decode(column, table.filled[rows, features] + model.means[features]))
            score = table.certainty[rows, features.start]
            signals[column], raw[column] = to_host(score.logit(1e-4))[:, None], to_host(score)
        return replace(Estimates.by_column(batch, found, signals), raw=raw)


def _rows_by_column(marked: Tensor) -> list[Tensor]:
    return list(marked.T.nonzero()[:, 1].split(marked.sum(0).tolist()))


class _Batches:
    """Draws each column a batch from its own marked rows, or from all rows where it has none."""

    def __init__(self, marked: Tensor, size: int, context: FitContext) -> None:
        marked = marked | ~marked.any(0)
        self.size, self.context = size, context
        self.rows, self.counts = marked.T.nonzero()[:, 1], marked.sum(0)[:, None]
        self.starts = self.counts.cumsum(0) - self.counts

    def draw(self) -> Tensor:
        return self.rows[self.starts + self.context.integers(2**31, len(self.counts), self.size) % self.counts]


class _Trainer:
    """Steps all columns' networks at once. Tensors are [columns, rows, features], and no step waits for the device."""

    def __init__(
        self, model: UaAdv, values: Tensor, gapped: Tensor, options: UaAdvOptions, context: FitContext
    ) -> None:
        self.model, self.options, self.context = model, options, context
        self.table = model.start(gapped, torch.float32)
        self.truth = model.start(values, torch.float32).filled
        self.known = _Batches(~values.isnan(), options.batch_size, context)
        self.gaps = _Batches(gapped.isnan(), options.batch_size, context)
        encoder = model.encoder
        widths = torch.tensor(encoder.widths, device=context.device)[:, None, None]
        places = torch.arange(max(encoder.widths), device=context.device)
        self.in_block = places < widths
        self.own_features = (widths.cumsum(0) - widths + places) * self.in_block
        columns = torch.arange(len(widths), device=context.device)[:, None, None]
        self.other_features = (encoder.owners != columns).float()
        self.is_category = torch.tensor(encoder.levels, device=context.device)[:, None, None] > 0
        self.means = model.means.float()[self.own_features] * self.in_block
        adam, rmsprop = partial(torch.optim.Adam, fused=True), partial(torch.optim.RMSprop, foreach=True)
        self.imputer_optimiser, self.discriminator_optimiser = (
            (adam if options.optimizer == "adam" else rmsprop)(stack.parameters)
            for stack in (model.imputers, model.discriminators)
        )

    def _others(self, features: Tensor, rows: Tensor) -> Tensor:
        return functional.embedding(rows, features).mul_(self.other_features)

    def _real(self, rows: Tensor) -> Tensor:
        return self.truth[rows[..., None], self.own_features] * self.in_block

    def _fake(self, real: Tensor) -> Tensor:
        noise = self.options.noise * self.context.normal(*real.shape[:2], 1) * self.in_block
        # A fake category is another row's: the batch is in random order.
        return torch.where(self.is_category, real.roll(1, 1), real + noise)

    def _judge(self, others: Tensor, blocks: Tensor) -> Tensor:
        return self.model.discriminators.run_stack(torch.cat([others, blocks], 2))[..., 0]

    def _log_chances(self, outputs: Tensor) -> Tensor:
        return outputs.masked_fill(~self.in_block, -1e4).log_softmax(2)

    def _fit_loss(self, outputs: Tensor, real: Tensor) -> Tensor:
        """These are equations 6 and 7."""
        losses = functional.smooth_l1_loss(outputs[..., 0], real[..., 0], reduction="none")
        if any(self.model.encoder.levels):
            entropies = -((real + self.means) * self._log_chances(outputs)).sum(2)
            losses = torch.where(self.is_category[..., 0], entropies, losses)
        return losses.mean(1)

    def _as_blocks(self, outputs: Tensor) -> Tensor:
        if not any(self.model.encoder.levels):
            return outputs
        return torch.where(self.is_category, self._log_chances(outputs).exp() - self.means, outputs) * self.in_block

    def train_discriminators(self, rate: float) -> Tensor:
        """Gives the mean loss of the steps and the columns."""
        self.model.discriminators.trainable(True)
        losses = []
        for _ in range(self.options.discriminator_steps):
            rows = self.known.draw()
            real, others = self._real(rows), self._others(self.table.filled, rows.repeat(1, 2))
            of_real, of_fake = self._judge(others, torch.cat([real, self._fake(real)], 1)).chunk(2, 1)
            loss = (functional.softplus(-of_real) + functional.softplus(of_fake)).mean(1)  # equation 1
            descend(self.discriminator_optimiser, loss.sum(), rate)
            losses.append(loss.detach())
        self.model.discriminators.trainable(False)
        return torch.stack(losses).mean()

    def train_imputers(self, rate: float) -> Tensor:
        """Gives the mean fit loss and the mean adversarial loss."""
        self.model.imputers.trainable(True)
        inputs, losses = self.model.inputs(self.table.filled, self.table.certainty), []
        for _ in range(self.options.imputer_steps):
            real, gapped = self.known.draw(), self.gaps.draw()
            outputs = self.model.imputers.run_stack(self._others(inputs, torch.cat([real, gapped], 1)))
            fitted, imputed = outputs.chunk(2, 1)
            verdict = self._judge(self._others(self.table.filled, gapped), self._as_blocks(imputed))
            adversarial = functional.softplus(-verdict).mean(1)  # equation 3
            fitting = self._fit_loss(fitted, self._real(real))
            descend(self.imputer_optimiser, (fitting + self.options.adversarial_weight * adversarial).sum(), rate)
            losses.append(torch.stack([fitting.detach(), adversarial.detach()]))
        self.model.imputers.trainable(False)
        return torch.stack(losses).mean((0, 2))


def _width(levels: list[int]) -> int:
    return sum(count or 1 for count in levels)


def _layers(levels: list[int], linear: bool) -> tuple[list[int], list[int]]:
    """The sizes of an imputer and of a discriminator."""
    width, block = _width(levels), max(1, *levels)
    inner, judging = min(width - 1, WIDEST_LAYER), min(width, WIDEST_LAYER)
    return [width, block] if linear else [width, 2 * inner, inner, block], [width + block, 2 * judging, judging, 1]


def parameter_count(levels: list[int], linear: bool = False) -> int:
    layers = (layer for sizes in _layers(levels, linear) for layer in pairwise(sizes))
    return len(levels) * sum((into + 1) * out for into, out in layers)


def _untrained(data: Matrix, options: UaAdvOptions, context: FitContext, linear: bool) -> UaAdv:
    levels, values = data.schema.levels, torch.as_tensor(data.values, device=context.device)
    encoder = OneHotEncoder.fit(data.values, levels, context.device)
    imputers, discriminators = (Dense.create(sizes, context, len(levels)) for sizes in _layers(levels, linear))
    means = encoder.encode(values).nanmean(0).nan_to_num()
    order = values.isnan().sum(0).argsort(stable=True).tolist()
    return UaAdv(encoder, means, order, options.cycles, options.certainty_weighting, imputers, discriminators)


def fit_by_cycle(data: Matrix, options: UaAdvOptions, context: FitContext, *, linear: bool) -> Iterator[UaAdv]:
    """Yields the one model, as it stands after each cycle."""
    data = data.sample(min(MOST_ROWS, MOST_CELLS // _width(data.schema.levels)), context)
    model = _untrained(data, options, context, linear)
    # Copies with cells hidden on purpose give complete columns an adversarial batch, and show the imputers
    # uncertain inputs.
    values = torch.as_tensor(data.values, device=context.device).repeat(2 if len(data.values) > 2000 else 4, 1)
    hidden = hide_at_random(len(values), values.shape[1], context)
    hidden[: len(data.values)] = False
    gapped = values.masked_fill(hidden, torch.nan)
    trainer, gaps = _Trainer(model, values, gapped, options, context), _rows_by_column(gapped.isnan())
    for cycle in range(options.cycles):
        rate = options.learning_rate * (1 - cycle / options.cycles)
        losses = torch.cat([trainer.train_discriminators(rate)[None], trainer.train_imputers(rate)])
        model.refill(trainer.table, gaps, cycles=1)
        for curve, loss in zip(("Discriminator loss", "Fit loss", "Adversarial loss"), losses.tolist(), strict=True):
            context.record(curve, loss)
        context.report((cycle + 1) / options.cycles)
        yield model


def fit(data: Matrix, options: UaAdvOptions, context: FitContext, *, linear: bool) -> UaAdv:
    *_, model = fit_by_cycle(data, options, context, linear=linear)
    return moved(model, CPU)


def _plan(data: Matrix, options: UaAdvOptions, *, linear: bool) -> Plan:
    levels = data.schema.levels
    if (count := parameter_count(levels, linear)) > MOST_PARAMETERS:
        raise TooLargeError(
            f"UA-Adv would need {count:,} parameters for these {len(levels)} columns and their categories, and "
            f"the limit is {MOST_PARAMETERS:,}. Use the method 'auto', or declare some columns as text."
        )
    return alone("ua-adv", partial(fit, linear=linear))(data, options)


def _method(name: str, summary: str, linear: bool) -> Method:
    plan = partial(_plan, linear=linear)
    return Method(name, summary, UaAdvOptions, plan, raw_output="discriminator_score", is_network=True)


UA_ADV_LINEAR = _method("ua-adv-linear", "Uncertainty-aware adversarial imputer, with linear imputers.", linear=True)
UA_ADV_MLP = _method("ua-adv-mlp", "Uncertainty-aware adversarial imputer, with two hidden layers.", linear=False)
