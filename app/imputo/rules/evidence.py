"""Turns the core's evidence into that of the model's own columns.

The core is tested only on gaps that no rule settles. A column's evidence mixes that with what its rules compute, in the
proportion of the table's own gaps.
"""

from dataclasses import replace

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.calibration.evidence import SAMPLE_CELLS, Accuracy, ColumnEvidence, Evidence
from imputo.numerics.matrix import observed
from imputo.rules.guessing import encoded_evidence
from imputo.rules.keys import Key
from imputo.rules.network import Network
from imputo.rules.rules import Rules
from imputo.rules.uncertainty import settled_intervals

FEWEST_GAPS = 10
HELD_OUT_SHARE, MOST_HELD_OUT_CHANCES = 0.2, 10_000_000
ENDS = np.array([0.05, 0.95])
_HELD_OUT = ("truth", "fill", "certainty", "right", "interval")


def _sample(values: np.ndarray, random: np.random.Generator, count: int = SAMPLE_CELLS) -> np.ndarray:
    return random.choice(values, min(len(values), count), replace=False)


def _hiding(network: Network, table: Floats, rows: Indices, column: int) -> Floats:
    """A duration is gone with either of its ends."""
    hidden = table[rows]
    hidden[:, column] = np.nan
    hidden[:, [rule.column for rule in network.distances if column in rule.columns]] = np.nan
    return hidden


def _tune_key(rules: Rules, network: Network, key: Key, table: Floats, random: np.random.Generator) -> ColumnEvidence:
    """It learns without some rows, and is tuned and scored on those."""
    rows, levels = np.flatnonzero(~np.isnan(table[:, key.column])), np.arange(len(key.counts), dtype=float)
    count = min(SAMPLE_CELLS, int(HELD_OUT_SHARE * len(rows)), MOST_HELD_OUT_CHANCES // len(levels))
    held, rest = _sample(rows, random, count), table.copy()
    truth, hidden, rest[held, key.column] = table[held, key.column], _hiding(network, table, held, key.column), np.nan
    book = replace(rules.book, encodings=[own.refit(rest) for own in rules.book.encodings if own.key == key.column])
    ratios = network.likelihood(network.read(hidden), key.column, levels)
    trial = Key(key.column, np.bincount(observed(rest[:, key.column]).astype(np.intp), minlength=len(levels)) * 1.0)
    chances = trial.tune(ratios, encoded_evidence(book, key.column, hidden), truth.astype(np.intp))
    key.power, key.temper, key.trust = trial.power, trial.temper, trial.trust
    fill = levels[chances.argmax(1)]
    accuracy = Accuracy(len(held), float(np.mean(fill == truth)), float(np.mean(truth == 0)))
    seen = _sample(table[rows, key.column], random)
    return ColumnEvidence(accuracy, seen, fill[:0], truth, fill, chances.max(1), fill == truth, None)


def _by_duration(end: ColumnEvidence, duration: ColumnEvidence, factor: float, tolerance: float) -> ColumnEvidence:
    """Where the other end is known, an end's errors are those of the duration."""
    assert duration.interval is not None
    truth = np.resize(end.truth, len(duration.truth))
    fill, interval = (truth + (own - duration.truth) / factor for own in (duration.fill, duration.interval.T))
    right = abs(fill - truth) <= tolerance
    return ColumnEvidence(duration.accuracy, end.observed, fill[:0], truth, fill, duration.certainty, right, interval.T)


def _computed(
    network: Network, table: Floats, column: int, random: np.random.Generator
) -> tuple[ColumnEvidence, float]:
    """Hides some of a column's cells. It gives what the rules make of those that they settle, and their share."""
    variable, rows = network.variables[column], _sample(np.flatnonzero(~np.isnan(table[:, column])), random)
    network.propagate(cells := network.read(_hiding(network, table, rows, column)))
    settled = np.flatnonzero(~np.isnan(cells.value(column)))
    truth, fill = table[rows[settled], column], cells.value(column)[settled]
    right, certainty = abs(fill - truth) <= variable.tolerance, cells.trust[cells.places[column], settled]
    interval = settled_intervals(network, cells, column, settled, ENDS) if variable.is_numeric else None
    evidence = ColumnEvidence(Accuracy(0, 0, 0), table[rows, column], fill[:0], truth, fill, certainty, right, interval)
    return evidence, len(settled) / len(rows)


def _mixed(modelled: ColumnEvidence, computed: ColumnEvidence, share: float, tolerance: float) -> ColumnEvidence:
    count = min(len(computed.truth) / share, len(modelled.truth) / max(1 - share, 1e-9))
    parts = (computed, round(share * count)), (modelled, round((1 - share) * count))
    held_out = {
        name: np.concatenate([getattr(own, name)[:taken] for own, taken in parts])
        for name in _HELD_OUT
        if getattr(modelled, name) is not None
    }
    accuracy, seen = replace(modelled.accuracy), computed.observed
    accuracy.right = share * float(computed.right.mean()) + (1 - share) * accuracy.right
    if accuracy.rmse is not None:
        squared = share * np.square(computed.fill - computed.truth).mean() + (1 - share) * accuracy.rmse**2
        accuracy.rmse, accuracy.baseline_rmse = float(np.sqrt(squared)), float(seen.std())
        accuracy.baseline_right = float(np.mean(abs(seen - seen.mean()) <= tolerance))
    return replace(modelled, accuracy=accuracy, observed=seen, **held_out)


def map_evidence(rules: Rules, core: Evidence, whole: Floats, random: np.random.Generator) -> Evidence:
    """It tunes the keys too, since the same held-out rows serve both. `whole` has a column for each variable."""
    by_position, table = dict(zip(rules.in_core, core.columns, strict=True)), rules.table(whole)
    for distance in rules.distances:
        lacking = np.isnan(table[:, [distance.start, distance.end]])
        for side, (end, factor) in enumerate(zip((distance.start, distance.end), distance.factors, strict=True)):
            share = 1 - np.sum(lacking.all(1)) / (np.sum(lacking[:, side]) + 1)
            tolerance = rules.variables[end].tolerance
            computed = _by_duration(by_position[end], by_position[distance.column], factor, tolerance)
            by_position[end] = _mixed(by_position[end], computed, float(share), tolerance)
    deduced, keys = table.copy(), {key.column: key for key in rules.book.keys}
    rules.deduce(deduced)
    gaps = np.isnan(table[:, : rules.width]) & ~rules.not_applicable(whole)
    used = [position for position, variable in enumerate(rules.variables[: rules.width]) if variable.used]
    for network in rules.networks:
        for column in sorted(set(network.columns).intersection(used)):
            if column in keys:
                by_position[column] = _tune_key(rules, network, keys[column], table, random)
            computed, share = _computed(network, table, column, random)
            own = deduced[gaps[:, column], column]
            share = float(np.mean(~np.isnan(own))) if len(own) >= FEWEST_GAPS else share
            if share and len(computed.truth):
                by_position[column] = _mixed(by_position[column], computed, share, rules.variables[column].tolerance)
            # The core's own fills lack those that the rules compute, and include some that do not apply.
            modelled = _sample(by_position[column].imputed, random, int(np.isnan(own).sum()))
            by_position[column].imputed = _sample(np.concatenate([observed(own), modelled]), random)
    places = {at: used.index(position) for at, position in enumerate(rules.in_core) if position in used}
    series = [replace(own, column=places[own.column]) for own in core.series if own.column in places]
    return replace(core, columns=[by_position[position] for position in used], series=series)
