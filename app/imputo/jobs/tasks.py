"""What each kind of job does. This runs in the child, on local files, and knows nothing of the store.

A job's beginning gives its result, or a plan: the parts, each with its `work` and its `files`, and the files that their
join needs. A part writes one file, and the join gets those after the plan's own.
"""

import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from imputo.errors import ImputoError
from imputo.evaluation import EvaluateOptions
from imputo.evaluation import parts as evaluation
from imputo.evaluation.bench import Training
from imputo.evaluation.comparison import Comparison
from imputo.evaluation.training_rows import training_rows_notice
from imputo.imputer.bulk import AuditedOptions, Written, fill_into
from imputo.imputer.changes import Changes
from imputo.imputer.fitting import fit
from imputo.imputer.model import FittedModel
from imputo.imputer.parts import Part, PartedFill
from imputo.imputer.review import Review
from imputo.io.chunked import ChunkedTable
from imputo.io.datasets import open_dataset
from imputo.jobs.messages import USE_LESS_MEMORY, Message, receive, send
from imputo.numerics.devices import device_for_filling, device_for_training
from imputo.registry.errors import DiskFullError, is_disk_full
from imputo.schema.options import ColumnOptions

REPORT_EVERY_SECONDS = 0.25

log = logging.getLogger("imputo.jobs.tasks")


@dataclass(frozen=True)
class Task:
    request: dict[str, Any]
    table: ChunkedTable
    model: FittedModel | None
    model_id: str | None
    work: list[int]
    files: list[Path]
    workers: int
    output: Path
    device: str  # as the setting has it
    report: Callable[[float], None]

    @property
    def columns(self) -> dict[str, ColumnOptions]:
        return {name: ColumnOptions.model_validate(options) for name, options in self.request["columns"].items()}

    @property
    def findings(self) -> dict[str, Any]:
        """A job that was queued by an earlier release has none of these fields."""
        defaults = {"rules": None, "find_structure": True, "find_rules": True}
        return {name: self.request.get(name, default) for name, default in defaults.items()}


def _train(task: Task) -> Message:
    request = task.request
    model = fit(
        task.table,
        request["method"],
        options=request["options"],
        columns=task.columns,
        **task.findings,
        like=task.model,
        seed=request["seed"],
        device=task.device,
        report=task.report,
    )
    task.output.write_bytes(model.save())
    cells = task.table.row_count * len(task.table.columns)
    trained_on = device_for_training(task.device, cells, model.trained_with.is_network)
    return {
        "suffix": "safetensors",
        "warnings": list(map(asdict, model.notices)),
        "model": model.summary() | {"device": str(trained_on)},
    }


def _plan(parts: list[tuple[Sequence[int], Path | None]], shared: list[Path]) -> Message:
    listed = [{"part": at, "work": work, "files": [str(file)] if file else []} for at, (work, file) in enumerate(parts)]
    return {"parts": listed, "files": list(map(str, shared))}


def _parted_fill(task: Task) -> PartedFill:
    assert task.model and task.model_id
    options = AuditedOptions.model_validate(task.request)
    changes = Changes(task.output.with_name("changes"), options.key, task.model_id) if options.changes else None
    return PartedFill(task.model, task.table, options, changes, task.report)


def _filled(fill: PartedFill, written: Written, review: Review) -> Message:
    return {
        "suffix": written.suffix,
        "media_type": written.media_type,
        "warnings": list(map(asdict, written.notices)),
        "changes": str(fill.changes.path) if fill.changes else None,
        **review.summary(),
    }


def _begin_filling(task: Task) -> Message:
    fill, review = _parted_fill(task), Review()
    if parts := fill.cut(task.workers, task.output.parent):
        return _plan([((part.start, part.stop), part.pieces) for part in parts], [])
    written = fill_into(fill.model, fill.table, task.output, fill.options, task.report, fill.changes, review)
    return _filled(fill, written, review)


def _fill_part(task: Task) -> Message:
    start, stop = task.work
    _parted_fill(task).fill(Part(start, stop, *task.files), task.output)
    return {}


def _join_fills(task: Task) -> Message:
    fill, review = _parted_fill(task), Review()
    return _filled(fill, fill.join(task.files, task.output, review), review)


def _comparison(task: Task) -> Comparison:
    request, training = task.request, Training(task.columns, **task.findings, device=task.device)
    options = EvaluateOptions.model_validate(request["options"])
    return Comparison(task.table, options, training, task.model, request["model_label"], request["seed"])


def _begin_evaluation(task: Task) -> Message:
    return _plan([(work, task.output) for work in evaluation.cut(_comparison(task), task.output)], [task.output])


def _evaluate_part(task: Task) -> Message:
    repeat, entry = task.work
    evaluation.attempt(_comparison(task), task.files[0], repeat, entry, task.output, task.report)
    return {}


def _join_evaluation(task: Task) -> Message:
    result = evaluation.join(_comparison(task), task.files[0], task.files[1:])
    task.output.write_text(json.dumps(result, allow_nan=False))
    notices = [training_rows_notice(result["training_rows"])] if task.model and result["training_rows"] != 0 else []
    return {"suffix": "json", "media_type": "application/json", "warnings": list(map(asdict, notices))}


STAGES: dict[str, dict[str, Callable[[Task], Message]]] = {
    "train": {"begin": _train},
    "impute": {"begin": _begin_filling, "part": _fill_part, "join": _join_fills},
    "evaluate": {"begin": _begin_evaluation, "part": _evaluate_part, "join": _join_evaluation},
}


def explain(error: Exception) -> str:
    if isinstance(error, ImputoError):
        return str(error)
    if isinstance(error, torch.OutOfMemoryError):
        return f"The job ran out of GPU memory. {USE_LESS_MEMORY} IMPUTO_DEVICE=cpu avoids the GPU."
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in ("allocate memory", "bad_alloc")):
        return f"The job ran out of memory. {USE_LESS_MEMORY}"
    if is_disk_full(error):
        return str(DiskFullError())
    log.error("A job hit a fault", exc_info=error)
    return f"The job hit a fault in Imputo ({type(error).__name__}). The server's log has the details."


def _perform(order: Message, device: str, channel: Connection) -> Message:
    last_report = time.monotonic()

    def report(progress: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > REPORT_EVERY_SECONDS:
            last_report = time.monotonic()
            send(channel, {"progress": min(progress, 0.99)})

    tempfile.tempdir = str(Path(order["output"]).parent)  # which the worker deletes, however the job ends
    table = open_dataset(Path(order["dataset"]))
    model = FittedModel.load(Path(order["model"]).read_bytes(), device_for_filling(device)) if order["model"] else None
    share = order["work"], list(map(Path, order["files"])), order["workers"]
    task = Task(order["request"], table, model, order["model_id"], *share, Path(order["output"]), device, report)
    return STAGES[order["kind"]][order["stage"]](task)


def serve(channel: Connection, wanted_device: str) -> None:
    """Says that it is ready, and then answers each order with its progress and its outcome."""
    try:
        device = device_for_filling(wanted_device)
    except ImputoError as error:
        return send(channel, {"error": str(error)})
    # Dead units and far clusters give denormal numbers, which slow a CPU down manyfold.
    torch.set_flush_denormal(True)
    torch.zeros(1, device=device)  # A named GPU starts now, and not during the job.
    send(channel, {"ready": os.getpid()})
    while order := receive(channel):
        try:
            send(channel, {"done": _perform(order, wanted_device, channel)})
        except Exception as error:
            send(channel, {"error": explain(error)})
        torch.cuda.empty_cache()
    return None
