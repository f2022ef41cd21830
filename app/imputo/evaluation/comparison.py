"""Runs every candidate on the same masks, and ranks them."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

from imputo.array_types import Mask
from imputo.errors import TooLargeError
from imputo.evaluation.baselines import GROUP_MEAN, INTERPOLATION, baseline_fills, related_baselines
from imputo.evaluation.bench import Bench, Target, Training, prepare
from imputo.evaluation.hiding import Hider, Masks
from imputo.evaluation.options import BASELINE, EvaluateOptions, Mechanism
from imputo.evaluation.prediction import target_score
from imputo.evaluation.results import Downstream, Evaluation, FoundStructure, Ranked, Refused
from imputo.evaluation.scores import Fills, Trial, column_scores, overall_scores, pooled_calibration, score_column
from imputo.imputer.filling import impute
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.request import ReadColumn
from imputo.methods.catalogue import METHODS
from imputo.numerics.layout import Layout
from imputo.schema.options import ColumnOptions, DeclaredRule
from imputo.tables.table import Table


@dataclass
class Outcome:
    """Of one candidate in one repeat."""

    trials: list[Trial]
    target_scores: list[float] | None = None
    train_seconds: float | None = None
    fill_seconds: float = 0.0
    refusal: str | None = None


@dataclass
class Entry:
    """A candidate, and what its repeats have shown."""

    label: str
    method: str
    options: dict[str, Any]
    model: FittedModel | None = None
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def refusal(self) -> str | None:
        return next((outcome.refusal for outcome in self.outcomes if outcome.refusal), None)

    @property
    def is_baseline(self) -> bool:
        return self.model is None and self.method in (BASELINE, GROUP_MEAN, INTERPOLATION)

    @property
    def errors(self) -> list[float]:
        return [fmean(trial.figures["error"] for trial in outcome.trials) for outcome in self.outcomes]


def _target_scores(
    truths: dict[str, ReadColumn], fills: dict[str, Fills], masks: dict[str, Mask], target: Target, seed: int
) -> list[float]:
    """On the true and on the filled table. The table's own gaps stay in both, so only the hidden cells differ."""
    original = np.column_stack([read.values for read in truths.values()])
    filled = original.copy()
    for index, name in enumerate(truths):
        if name in masks:
            filled[masks[name], index] = fills[name].values
    levels = [read.variable.levels for read in truths.values()]
    return [target_score(values, levels, target.values, target.is_class, seed) for values in (original, filled)]


def _fill_by_baseline(baseline: str, truths: dict[str, ReadColumn], masks: Masks, layout: Layout) -> dict[str, Fills]:
    fills = {}
    for name, scored in masks.scored.items():
        holed = np.where(masks.hidden[name], np.nan, truths[name].values)
        fills[name] = Fills(baseline_fills(baseline, holed, truths[name].variable, layout)[scored])
    return fills


def _fill_by_model(model: FittedModel, holed: Table, masks: Masks, level: float) -> dict[str, Fills]:
    filled = impute(model, holed, FillOptions(level=level, allow_absent_columns=True))
    results = {column.name: column for column in filled.columns}
    return {name: Fills.of(results.get(name), scored) for name, scored in masks.scored.items()}


def _attempt(
    entry: Entry, bench: Bench, masks: Masks, level: float, seed: int, report: Callable[[float], None]
) -> Outcome:
    holed, began, model, train_seconds = bench.table.hide(masks.hidden), time.perf_counter(), entry.model, None
    if model is None and entry.method in METHODS:
        model = bench.fit(holed, entry.method, entry.options, seed, report)
        train_seconds = time.perf_counter() - began
    truths = bench.truths(model or bench.reference)
    began = time.perf_counter()
    if model:
        fills = _fill_by_model(model, holed, masks, level)
    else:
        assert bench.related
        fills = _fill_by_baseline(entry.method, truths, masks, bench.related.layout)
    fill_seconds = time.perf_counter() - began
    trials = [score_column(truths[name], mask, fills[name]) for name, mask in masks.scored.items()]
    target_scores = _target_scores(truths, fills, masks.scored, bench.target, seed) if bench.target else None
    return Outcome(trials, target_scores, train_seconds, fill_seconds)


def _clearly_behind(errors: list[float], best: list[float]) -> bool | None:
    if len(errors) < 2:
        return None
    lags = np.subtract(errors, best)
    return bool(lags.mean() > stats.t.ppf(0.975, len(lags) - 1) * stats.sem(lags))


def _rank(entries: list[Entry], names: list[str], target: Target | None) -> list[Ranked]:
    ordered, ranking = sorted(entries, key=lambda entry: fmean(entry.errors)), []
    baseline = next(fmean(entry.errors) for entry in ordered if entry.is_baseline)
    for rank, entry in enumerate(ordered, 1):
        trials, downstream = [trial for outcome in entry.outcomes for trial in outcome.trials], None
        train_seconds = [outcome.train_seconds for outcome in entry.outcomes if outcome.train_seconds is not None]
        by_column = ([trial for trial in trials if trial.name == name] for name in names)
        if target:
            original, imputed = np.array([outcome.target_scores for outcome in entry.outcomes]).mean(0)
            metric = "accuracy" if target.is_class else "r2"
            downstream = Downstream(metric=metric, original=original, imputed=imputed, delta=original - imputed)
        ranking.append(
            Ranked(
                rank=rank,
                label=entry.label,
                method=entry.method,
                options=entry.options,
                is_model=entry.model is not None,
                is_baseline=entry.is_baseline,
                relative_error=fmean(entry.errors) / baseline if baseline else None,
                error_by_repeat=entry.errors,
                clearly_behind=_clearly_behind(entry.errors, ordered[0].errors),
                overall=overall_scores(trials),
                columns=[column_scores(found) for found in by_column if found],
                calibration=pooled_calibration(trials),
                downstream=downstream,
                train_seconds=fmean(train_seconds) if train_seconds else None,
                fill_seconds=fmean(outcome.fill_seconds for outcome in entry.outcomes),
            )
        )
    return ranking


@dataclass(frozen=True)
class Comparison:
    """What was asked, and the steps that answer it. `evaluate` takes them in turn, and a job in parts."""

    table: Table
    options: EvaluateOptions
    training: Training
    model: FittedModel | None
    model_label: str
    seed: int

    def prepare(self) -> tuple[Bench, Hider]:
        bench = prepare(self.table, self.options, self.training, self.model, self.seed)
        layout = bench.related.layout if bench.related else None
        return bench, Hider(list(bench.truths(bench.reference).values()), self.options, bench.tested_rows, layout)

    def entries(self, bench: Bench) -> list[Entry]:
        """A tie goes to the earlier entry, so that no method leads a baseline that it only equals."""
        model = self.model
        mean, *others = (Entry(own.label, own.method, own.options) for own in self.options.candidates(bool(model)))
        baselines = related_baselines(bench.related.layout) if bench.related else []
        trained = [Entry(f"{self.model_label} ({model.method}, as trained)", model.method, {}, model)] if model else []
        return [mean, *(Entry(name, name, {}) for name in baselines), *others, *trained]

    def repeats(self, hider: Hider) -> Iterator[tuple[Masks, int]]:
        """Each one's masks, and the seed of its fits."""
        random = np.random.default_rng(self.seed)
        return ((hider.masks(random), int(random.integers(2**31))) for _ in range(self.options.repeats))

    def attempt(self, entry: Entry, bench: Bench, masks: Masks, seed: int, report: Callable[[float], None]) -> Outcome:
        try:
            return _attempt(entry, bench, masks, self.options.level, seed, report)
        except TooLargeError as error:
            if entry.method == BASELINE:
                raise
            return Outcome([], refusal=str(error))

    def conclude(self, bench: Bench, entries: list[Entry], mechanism: Mechanism, names: list[str]) -> dict[str, Any]:
        options, related = self.options, bench.related
        ranking = _rank([entry for entry in entries if not entry.refusal], names, bench.target)
        scored = {options.target, *(column.name for column in ranking[0].columns)}
        return Evaluation(
            mechanism=mechanism,
            rate=options.share,
            repeats=options.repeats,
            level=options.level,
            seed=self.seed,
            target=options.target,
            structure=FoundStructure(groups=related.groups, time=related.time) if related else None,
            row_count=len(bench.tested_rows),
            dataset_row_count=self.table.row_count,
            training_rows=bench.selection.training_rows,
            baseline=next(entry.label for entry in ranking if entry.is_baseline),
            ranking=ranking,
            refused=[Refused(label=entry.label, error=entry.refusal) for entry in entries if entry.refusal],
            unscored_columns=[name for name in self.table.columns if name not in scored],
        ).model_dump(mode="json")


def evaluate(
    table: Table,
    options: EvaluateOptions | None = None,
    *,
    columns: dict[str, ColumnOptions] | None = None,
    rules: Sequence[DeclaredRule] | None = None,
    find_structure: bool = True,
    find_rules: bool = True,
    model: FittedModel | None = None,
    model_label: str = "model",
    seed: int = 0,
    device: str = "cpu",
    report: Callable[[float], None] = lambda _: None,
) -> dict[str, Any]:
    """An `Evaluation` as JSON values. `model` is scored as it is, on the rows that it did not learn from."""
    training = Training(columns or {}, rules, find_structure, find_rules, device)
    comparison = Comparison(table, options or EvaluateOptions(), training, model, model_label, seed)
    bench, hider = comparison.prepare()
    entries, done = comparison.entries(bench), 0

    def report_within(share: float) -> None:
        report((done + share) / (comparison.options.repeats * len(entries)))

    for masks, fit_seed in comparison.repeats(hider):
        for entry in entries:
            if not entry.refusal:
                entry.outcomes.append(comparison.attempt(entry, bench, masks, fit_seed, report_within))
            done += 1
            report_within(0)
    return comparison.conclude(bench, entries, hider.mechanism, hider.names)
