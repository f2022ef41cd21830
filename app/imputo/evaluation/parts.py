"""An evaluation in parts that any processes can work on: one for each candidate in each repeat."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from imputo.array_types import Mask
from imputo.evaluation.bench import Bench, Selection, lay_out
from imputo.evaluation.comparison import Comparison, Outcome
from imputo.evaluation.hiding import Masks
from imputo.evaluation.related_rows import RelatedRows
from imputo.evaluation.scores import Trial
from imputo.imputer.model import FittedModel
from imputo.io.array_files import ArrayFile, Place, reading_arrays, writing_arrays
from imputo.numerics.devices import device_for_filling
from imputo.numerics.layout import Layout


def _save_bench(arrays: ArrayFile, comparison: Comparison, bench: Bench) -> None:
    rows, tested, related, training_rows = bench.selection
    arrays.index |= {"rows": arrays.add(rows), "tested": arrays.add(tested), "training_rows": training_rows}
    if related:
        keys, times = arrays.add(related.layout.keys), arrays.add_optional(related.layout.times)
        arrays.index["related"] = related.groups, related.time, keys, times, related.layout.cycles
    if not comparison.model:
        arrays.index["reference"] = arrays.add_bytes(bench.reference.save())


def _load_bench(arrays: ArrayFile, comparison: Comparison) -> Bench:
    saved, related, training = arrays.index, None, comparison.training
    if "related" in saved:
        groups, time, keys, times, cycles = saved["related"]
        related = RelatedRows(groups, time, Layout(arrays.get(keys), arrays.get_optional(times), tuple(cycles)))
    selection = Selection(arrays.get(saved["rows"]), arrays.get(saved["tested"]), related, saved["training_rows"])
    device = device_for_filling(training.device)
    reference = comparison.model or FittedModel.load(arrays.get_bytes(saved["reference"]), device)
    return lay_out(comparison.table, comparison.options, training, comparison.model, selection, reference)


def cut(comparison: Comparison, plan: Path) -> list[tuple[int, int]]:
    """Writes what the parts share: the rows and each repeat's masks. Gives each part's repeat and candidate."""
    bench, hider = comparison.prepare()
    with writing_arrays(plan) as arrays:

        def packed(masks: dict[str, Mask]) -> dict[str, Place]:
            return {name: arrays.add(np.packbits(mask)) for name, mask in masks.items()}

        _save_bench(arrays, comparison, bench)
        repeats = [(packed(masks.hidden), packed(masks.scored), seed) for masks, seed in comparison.repeats(hider)]
        arrays.index |= {"repeats": repeats, "mechanism": hider.mechanism, "names": hider.names}
    return [(repeat, entry) for repeat in range(len(repeats)) for entry in range(len(comparison.entries(bench)))]


def attempt(
    comparison: Comparison, plan: Path, repeat: int, entry: int, target: Path, report: Callable[[float], None]
) -> None:
    with reading_arrays(plan) as arrays:
        bench = _load_bench(arrays, comparison)

        def unpacked(places: dict[str, Place]) -> dict[str, Mask]:
            count = bench.table.row_count
            return {name: np.unpackbits(arrays.get(at), count=count).astype(bool) for name, at in places.items()}

        hidden, scored, seed = arrays.index["repeats"][repeat]
        masks = Masks(unpacked(hidden), unpacked(scored))
    outcome = comparison.attempt(comparison.entries(bench)[entry], bench, masks, seed, report)
    with writing_arrays(target) as arrays:
        arrays.index = asdict(outcome)
        for trial in arrays.index["trials"]:
            trial |= {"certainty": arrays.add_optional(trial["certainty"]), "right": arrays.add(trial["right"])}


def _load_outcome(path: Path) -> Outcome:
    with reading_arrays(path) as arrays:
        for trial in (trials := arrays.index.pop("trials")):
            trial |= {"certainty": arrays.get_optional(trial["certainty"]), "right": arrays.get(trial["right"])}
        return Outcome([Trial(**trial) for trial in trials], **arrays.index)


def join(comparison: Comparison, plan: Path, parts: list[Path]) -> dict[str, Any]:
    """Takes the files that `attempt` wrote, in the order that `cut` gave."""
    with reading_arrays(plan) as arrays:
        bench = _load_bench(arrays, comparison)
    entries = comparison.entries(bench)
    for number, path in enumerate(parts):
        entries[number % len(entries)].outcomes.append(_load_outcome(path))
    return comparison.conclude(bench, entries, arrays.index["mechanism"], arrays.index["names"])
