"""The uncertainty-aware adversarial imputer, Algorithm 1 of:

Hameed and Ali, "Enhancing imputation techniques performance utilizing uncertainty aware predictors and
adversarial learning". Equation numbers are the paper's; docs/methods.md lists what it leaves open.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from imputo.errors import TooLargeError
from imputo.methods.base import Estimate, Method, Options, with_options
from imputo.numerics.matrix import Encoder, Matrix, Run
from imputo.numerics.networks import Dense, descend, hide_at_random
from imputo.stored import stored

MOST_PARAMETERS = 100_000_000
MOST_ROWS = 50_000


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
    """The paper's X and C, with one entry a slot."""

    filled: Tensor
    certainty: Tensor


@stored("ua-adv")
class UaAdv:
    member_names: ClassVar[list[str]] = ["ua-adv"]
    encoder: Encoder
    means: Tensor
    order: list[int]
    cycles: int
    certainty_weighting: bool
    imputers: list[Dense]
    discriminators: list[Dense]

    def start(self, values: Tensor, dtype: torch.dtype) -> _Table:
        """Steps 1 and 2. Slots are centred, so that a mean fill and a certainty of zero both read as zero."""
        centred = (self.encoder.encode(values) - self.means).to(dtype)
        return _Table(centred.nan_to_num(), (~centred.isnan()).to(dtype))

    def inputs(self, table: _Table, rows: Tensor, column: int) -> Tensor:
        """Equations 2 and 5."""
        inputs = table.filled[rows] * table.certainty[rows] if self.certainty_weighting else table.filled[rows]
        slots = self.encoder.slots(column)
        return torch.cat([inputs[:, : slots.start], inputs[:, slots.stop :]], 1)

    def as_slots(self, column: int, outputs: Tensor) -> Tensor:
        if not self.encoder.levels[column]:
            return outputs
        return outputs.softmax(1) - self.means[self.encoder.slots(column)].to(outputs.dtype)

    def judge(self, column: int, rows: Tensor, block: Tensor) -> Tensor:
        """The discriminator's logit for rows that have `block` in the column's place."""
        slots = self.encoder.slots(column)
        return self.discriminators[column](torch.cat([rows[:, : slots.start], block, rows[:, slots.stop :]], 1))

    @torch.no_grad()
    def refill(self, table: _Table, rows: Tensor, column: int) -> None:
        """Fill the column's gaps, and score them by equation 4."""
        slots = self.encoder.slots(column)
        block = self.as_slots(column, self.imputers[column](self.inputs(table, rows, column))).clamp(-1e4, 1e4)
        table.filled[rows, slots] = block
        table.certainty[rows, slots] = self.judge(column, table.filled[rows], block).sigmoid()

    def predict(self, values: Tensor) -> list[Estimate]:
        table = self.start(values, torch.float64)
        gaps = [column.nonzero()[:, 0] for column in values.isnan().T]
        for column in [column for column in self.order if len(gaps[column])] * self.cycles:
            self.refill(table, gaps[column], column)
        estimates = []
        for column, rows in enumerate(gaps):
            slots = self.encoder.slots(column)
            block = self.encoder.decode(column, table.filled[rows, slots] + self.means[slots])
            score = table.certainty[rows, slots.start]
            estimates.append(Estimate(block[:, None], score.logit(1e-4)[:, None], raw=score))
        return estimates


class _ColumnTrainer:
    def __init__(self, model: UaAdv, column: int, truth: Tensor, gaps: Tensor, options: UaAdvOptions, run: Run) -> None:
        self.model, self.column, self.options, self.run = model, column, options, run
        self.truth = truth[:, model.encoder.slots(column)]
        self.known = (~self.truth[:, 0].isnan()).nonzero()[:, 0]
        self.gaps = gaps[:, column].nonzero()[:, 0]
        self.imputer, self.discriminator = model.imputers[column], model.discriminators[column]
        optimiser = partial(torch.optim.Adam, fused=True) if options.optimizer == "adam" else torch.optim.RMSprop
        self.imputer_optimiser = optimiser(self.imputer.parameters)
        self.discriminator_optimiser = optimiser(self.discriminator.parameters)

    def _batches(self, rows: Tensor, steps: int) -> Tensor:
        return rows[self.run.integers(len(rows), steps, self.options.batch_size)]

    def _fake(self, real: Tensor) -> Tensor:
        if self.model.encoder.levels[self.column]:
            return real.roll(1, 0)  # another row's category: the batch is in random order
        return real + self.options.noise * self.run.normal(*real.shape)

    def train_discriminator(self, table: _Table, rate: float) -> None:
        self.discriminator.trainable(True)
        for rows in self._batches(self.known, self.options.discriminator_steps):
            real = self.truth[rows]
            logits = self.model.judge(self.column, table.filled[rows].repeat(2, 1), torch.cat([real, self._fake(real)]))
            of_real, of_fake = logits.chunk(2)
            loss = (functional.softplus(-of_real) + functional.softplus(of_fake)).mean()  # equation 1
            descend(self.discriminator_optimiser, loss, rate)
        self.discriminator.trainable(False)

    def _fit_loss(self, outputs: Tensor, real: Tensor) -> Tensor:
        """Equations 6 and 7."""
        if self.model.encoder.levels[self.column]:
            return functional.cross_entropy(outputs, real.argmax(1))
        return functional.smooth_l1_loss(outputs, real)

    def train_imputer(self, table: _Table, rate: float) -> None:
        self.imputer.trainable(True)
        steps = self.options.imputer_steps
        for real, gapped in zip(self._batches(self.known, steps), self._batches(self.gaps, steps), strict=True):
            fitted, imputed = self.imputer(self.model.inputs(table, torch.cat([real, gapped]), self.column)).chunk(2)
            verdict = self.model.judge(self.column, table.filled[gapped], self.model.as_slots(self.column, imputed))
            adversarial = functional.softplus(-verdict).mean()  # equation 3
            loss = self._fit_loss(fitted, self.truth[real]) + self.options.adversarial_weight * adversarial
            descend(self.imputer_optimiser, loss, rate)
        self.imputer.trainable(False)


def parameter_count(data: Matrix) -> int:
    """Roughly, for the MLP variant."""
    return 8 * len(data.levels) * Encoder.fit(data).width ** 2


def _untrained(data: Matrix, options: UaAdvOptions, run: Run, linear: bool) -> UaAdv:
    encoder = Encoder.fit(data)
    width = encoder.width
    if parameter_count(data) > MOST_PARAMETERS:
        raise TooLargeError(
            f"UA-Adv would need over {MOST_PARAMETERS:,} parameters for {len(data.levels)} columns that hold {width} "
            "numbers and categories. Use the method 'auto', or declare some columns as text."
        )
    imputers = []
    for outputs in encoder.widths:
        others = width - outputs
        imputers.append(Dense.create([others, outputs] if linear else [others, 2 * others, others, outputs], run))
    discriminators = [Dense.create([width, 2 * width, width, 1], run) for _ in data.levels]
    means = encoder.encode(data.values).nanmean(0).nan_to_num()
    order = data.values.isnan().sum(0).argsort(stable=True).tolist()
    return UaAdv(encoder, means, order, options.cycles, options.certainty_weighting, imputers, discriminators)


def fit(data: Matrix, options: UaAdvOptions, run: Run, *, linear: bool) -> UaAdv:
    model = _untrained(data, options, run, linear)
    rows = data.sample(MOST_ROWS, run).values
    # Copies with cells hidden on purpose give complete columns an adversarial batch, and show the imputers
    # uncertain inputs. The last row hides everything, so that no column is without a gap.
    values = rows.repeat(2 if len(rows) > 2000 else 4, 1)
    hidden = hide_at_random(len(values), len(data.levels), run)
    hidden[: len(rows)], hidden[-1] = False, True
    gapped = values.masked_fill(hidden, torch.nan)
    table, truth = model.start(gapped, torch.float32), (model.encoder.encode(values) - model.means).float()
    trainers = [_ColumnTrainer(model, column, truth, gapped.isnan(), options, run) for column in model.order]
    trainers = [trainer for trainer in trainers if len(trainer.known)]
    for cycle in range(options.cycles):
        rate = options.learning_rate * (1 - cycle / options.cycles)
        for position, trainer in enumerate(trainers, 1):
            trainer.train_discriminator(table, rate)
            trainer.train_imputer(table, rate)
            model.refill(table, trainer.gaps, trainer.column)
            run.report((cycle + position / len(trainers)) / options.cycles)
    return model


def _method(name: str, summary: str, linear: bool) -> Method:
    return Method(
        name, summary, UaAdvOptions, with_options(partial(fit, linear=linear)), raw_output="discriminator_score"
    )


UA_ADV_LINEAR = _method("ua-adv-linear", "Uncertainty-aware adversarial imputer, with linear imputers.", linear=True)
UA_ADV_MLP = _method("ua-adv-mlp", "Uncertainty-aware adversarial imputer, with two hidden layers.", linear=False)
