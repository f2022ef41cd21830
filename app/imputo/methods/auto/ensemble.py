"""Fits the members of `auto`, and gathers their estimates. The uncertainty layer weighs them."""

from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from imputo.methods import autoencoder, ua_adv
from imputo.methods.auto.kernel import KernelBudget, KernelColumn
from imputo.methods.auto.mixtures import MixtureAnswer, MixtureMember, Recipe, recipes_for
from imputo.methods.auto.network import MaskedNetwork
from imputo.methods.auto.trees import FEWEST_ROWS, TreeColumn, trees_available
from imputo.methods.base import Estimate, Fit, Method, Options, Predictor
from imputo.numerics.matrix import Encoder, Matrix, Run
from imputo.stored import stored

NETWORK_FROM_ROWS = 2000
PAPERS_UP_TO_PARAMETERS = 10_000_000


class AutoOptions(Options):
    effort: Literal["fast", "balanced", "best"] = Field("balanced", description="Trades training time for accuracy.")


@dataclass(frozen=True)
class Effort:
    held_out_cells: int
    rows: int  # the most that a mixture, or one column's trees, learn from
    mixture_work: float  # roughly the operations that one mixture member may spend on a round of EM
    mixture_repeats: int
    kernel: KernelBudget
    tree_pace: float
    network_steps: int


EFFORTS = {
    "fast": Effort(1000, 8_000, 1e8, 1, KernelBudget(1200, 200, 12), 0.2, 0),
    "balanced": Effort(3000, 20_000, 2.5e8, 1, KernelBudget(3000, 300, 20), 0.1, 0),
    "best": Effort(9000, 60_000, 6e8, 3, KernelBudget(6000, 500, 30), 0.05, 2500),
}


@dataclass(frozen=True)
class _Plan:
    """Made once from the whole table, so that every fold has the same members."""

    effort: Effort
    recipes: dict[str, Recipe]
    trees: bool
    network: bool
    papers: bool


def _standardised(encoder: Encoder, column: int, estimate: Tensor) -> Tensor:
    return estimate if encoder.levels[column] else (estimate - encoder.centre[column]) / encoder.spread[column]


@stored("auto")
class Ensemble:
    member_names: list[str]
    encoder: Encoder
    mixtures: list[MixtureMember]  # the first completes the inputs of the kernels and the trees
    kernels: list[KernelColumn | None]
    trees: list[TreeColumn | None] | None
    network: MaskedNetwork | None
    papers: list[Predictor]

    def kernel_inputs(self, column: int, completed: Tensor) -> Tensor:
        return completed[:, self.mixtures[0].space.encoder.owners != column]

    def tree_inputs(self, column: int, values: Tensor, completed: Tensor, estimate: Tensor) -> tuple[Tensor, list[int]]:
        """The cells as they are, the numbers as completed, and the mixture's estimate; and which are categories."""
        levels, owners = self.encoder.levels, self.mixtures[0].space.encoder.owners
        others = [other for other in range(len(levels)) if other != column]
        cells = torch.where(values.new_tensor(levels) > 0, values, (values - self.encoder.centre) / self.encoder.spread)
        simple = (owners.new_tensor(levels)[owners] <= 2) & (owners != column)
        hint = estimate[:, :0] if levels[column] else _standardised(self.encoder, column, estimate)
        inputs = torch.cat([cells[:, others], completed[:, simple], hint], 1).clamp(-1e6, 1e6).float()
        return inputs, [position for position, other in enumerate(others) if levels[other]]

    def _by_column(self, column: int, values: Tensor, gaps: Tensor, base: MixtureAnswer) -> list[Tensor]:
        """Where a column had too few cells for a member, the mixture's estimate stands in."""
        completed, estimate = base.completed[gaps], base.estimates[column]
        estimates = [estimate] if self.trees is None else [estimate, estimate]
        if len(estimate) and (kernel := self.kernels[column]):
            found = kernel.predict(self.kernel_inputs(column, completed))
            if self.encoder.levels[column]:
                found = found.clamp(min=1e-4) / found.clamp(min=1e-4).sum(1, keepdim=True)
            estimates[0] = self.encoder.decode(column, found)
        if len(estimate) and self.trees and (trees := self.trees[column]):
            inputs, _ = self.tree_inputs(column, values[gaps], completed, estimate)
            estimates[1] = self.encoder.decode(column, trees.predict(inputs))
        return estimates

    def predict(self, values: Tensor) -> list[Estimate]:
        answers = [mixture.predict(values) for mixture in self.mixtures]
        whole_row = [[estimate.members[:, 0] for estimate in paper.predict(values)] for paper in self.papers]
        if self.network:
            whole_row.insert(0, self.network.predict(values))
        estimates = []
        for column, gaps in enumerate(values.isnan().T):
            members = [answer.estimates[column] for answer in answers]
            members += self._by_column(column, values, gaps, answers[0]) + [found[column] for found in whole_row]
            unit = 1.0 if self.encoder.levels[column] else self.encoder.spread[column] ** 2
            # A mixture finds its own training rows unsurprising, and is no more right about their gaps for that.
            signals = [(answer.variances[column] / answer.surprise[gaps] / unit + 1e-8).log() for answer in answers]
            estimates.append(Estimate(torch.stack(members, 1), torch.stack(signals, 1)))
        return estimates


def _fit_column(model: Ensemble, data: Matrix, column: int, effort: Effort, run: Run) -> None:
    seen = (~data.values[:, column].isnan()).nonzero()[:, 0]
    if len(seen) < 5 or len(data.levels) == 1:
        return
    values = data.values[seen[run.subset(len(seen), effort.rows)]]
    completed, estimate, variance = model.mixtures[0].without(values, column)
    targets = model.encoder.encode(values)[:, model.encoder.slots(column)]
    model.kernels[column] = KernelColumn.fit(
        model.kernel_inputs(column, completed), targets, variance, effort.kernel, run
    )
    if model.trees and len(values) >= FEWEST_ROWS:
        levels = data.levels[column]
        inputs, categorical = model.tree_inputs(column, values, completed, estimate)
        target = values[:, column] if levels else targets[:, 0]
        model.trees[column] = TreeColumn.fit(inputs, categorical, target, levels, effort.tree_pace, run)


def _fit(plan: _Plan, data: Matrix, run: Run) -> Ensemble:
    effort, columns = plan.effort, len(data.levels)
    shares = [2, 5, 3 * plan.network, 5 * plan.papers]
    mixing, regressing, networking, papering = (
        run.part(sum(shares[:stage]) / sum(shares), sum(shares[: stage + 1]) / sum(shares)) for stage in range(4)
    )
    sample = data.sample(effort.rows, run)
    mixtures = [
        MixtureMember.fit(sample, recipe, mixing.part(index / len(plan.recipes), (index + 1) / len(plan.recipes)))
        for index, recipe in enumerate(plan.recipes.values())
    ]
    names = [*plan.recipes, "kernel", *["trees"] * plan.trees]
    model = Ensemble(
        names, Encoder.fit(data), mixtures, [None] * columns, [None] * columns if plan.trees else None, None, []
    )
    for column in range(columns):
        _fit_column(model, data, column, effort, run)
        regressing.report((column + 1) / columns)
    if plan.network:
        steps = round(effort.network_steps * min(3.0, len(data.values) / 6000))
        model.network = MaskedNetwork.fit(data, 128, steps, networking)
        names.append("network")
    if plan.papers:
        model.papers = [
            ua_adv.fit(
                data, ua_adv.UaAdvOptions(cycles=5, discriminator_steps=10), papering.part(0, 0.7), linear=False
            ),
            autoencoder.fit(data, autoencoder.McdVariationalOptions(most_steps=1000, passes=10), papering.part(0.7, 1)),
        ]
        names += [ua_adv.UA_ADV_MLP.name, autoencoder.MCD_VAE.name]
    return model


def prepare(data: Matrix, options: AutoOptions) -> Fit:
    effort, rows = EFFORTS[options.effort], len(data.values)
    plan = _Plan(
        effort,
        recipes_for(min(rows, effort.rows), data.levels, effort.mixture_work, effort.mixture_repeats),
        trees=trees_available(),
        network=effort.network_steps > 0 and rows >= NETWORK_FROM_ROWS,
        papers=options.effort == "best" and ua_adv.parameter_count(data) <= PAPERS_UP_TO_PARAMETERS,
    )
    return lambda part, run: _fit(plan, part, run)


AUTO = Method(
    "auto",
    "Mixtures, kernel regressions, boosted trees and a network, blended for each column. Its draws pool validly.",
    AutoOptions,
    prepare,
    held_out_cells=lambda options: EFFORTS[options.effort].held_out_cells,
    draws_pool_validly=True,
)
