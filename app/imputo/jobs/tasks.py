"""What each kind of job does. This runs in the child, on local files, and knows nothing of the store."""

import json
import logging
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from imputo.errors import ImputoError
from imputo.evaluation import EvaluateOptions, evaluate
from imputo.evaluation.training_rows import training_rows_notice
from imputo.imputer.bulk import AuditedOptions, fill_into
from imputo.imputer.changes import Changes
from imputo.imputer.fitting import fit
from imputo.imputer.model import FittedModel
from imputo.imputer.review import Review
from imputo.io.datasets import open_dataset
from imputo.jobs.messages import USE_LESS_MEMORY, Message, receive, send
from imputo.numerics.devices import device_for_work, select_device
from imputo.registry.errors import DiskFullError, is_disk_full
from imputo.schema.options import ColumnOptions
from imputo.tables.table import Table

REPORT_EVERY_SECONDS = 0.25

log = logging.getLogger("imputo.jobs.tasks")


@dataclass(frozen=True)
class Task:
    request: dict[str, Any]
    table: Table
    model: FittedModel | None
    model_id: str | None
    output: Path
    device: torch.device
    report: Callable[[float], None]

    @property
    def columns(self) -> dict[str, ColumnOptions]:
        return {name: ColumnOptions.model_validate(options) for name, options in self.request["columns"].items()}

    @property
    def findings(self) -> dict[str, Any]:
        """A job that was queued by an earlier release has none of these fields."""
        return {name: self.request[name] for name in ("rules", "find_structure", "find_rules") if name in self.request}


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
    return {
        "suffix": "safetensors",
        "warnings": list(map(asdict, model.notices)),
        "model": model.summary() | {"device": str(task.device)},
    }


def _impute(task: Task) -> Message:
    assert task.model and task.model_id
    options = AuditedOptions.model_validate(task.request)
    changes = Changes(task.output.with_name("changes"), options.key, task.model_id) if options.changes else None
    review = Review()
    written = fill_into(task.model, task.table, task.output, options, task.report, changes, review)
    return {
        "suffix": written.suffix,
        "media_type": written.media_type,
        "warnings": list(map(asdict, written.notices)),
        "changes": str(changes.path) if changes else None,
        **review.summary(),
    }


def _evaluate(task: Task) -> Message:
    result = evaluate(
        task.table,
        EvaluateOptions.model_validate(task.request["options"]),
        columns=task.columns,
        **task.findings,
        model=task.model,
        model_label=task.request["model_label"],
        seed=task.request["seed"],
        device=task.device,
        report=task.report,
    )
    task.output.write_text(json.dumps(result, allow_nan=False))
    notices = [training_rows_notice(result["training_rows"])] if task.model and result["training_rows"] != 0 else []
    return {"suffix": "json", "media_type": "application/json", "warnings": list(map(asdict, notices))}


KINDS: dict[str, Callable[[Task], Message]] = {"train": _train, "impute": _impute, "evaluate": _evaluate}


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


def _perform(order: Message, wanted_device: str, channel: Connection) -> Message:
    last_report = time.monotonic()

    def report(progress: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > REPORT_EVERY_SECONDS:
            last_report = time.monotonic()
            send(channel, {"progress": min(progress, 0.99)})

    tempfile.tempdir = str(Path(order["output"]).parent)  # which the worker deletes, however the job ends
    table = open_dataset(Path(order["dataset"]))
    device = device_for_work(wanted_device, table.row_count * len(table.columns))
    model = FittedModel.load(Path(order["model"]).read_bytes(), device) if order["model"] else None
    task = Task(order["request"], table, model, order["model_id"], Path(order["output"]), device, report)
    return KINDS[order["kind"]](task)


def serve(channel: Connection, wanted_device: str) -> None:
    """Says that it is ready, and then answers each order with its progress and its outcome."""
    try:
        device = select_device(wanted_device)
    except ImputoError as error:
        return send(channel, {"error": str(error)})
    # Dead units and far clusters give denormal numbers, which slow a CPU down manyfold.
    torch.set_flush_denormal(True)
    torch.zeros(1, device=device)  # CUDA starts now, and not during the job
    send(channel, {"ready": os.getpid()})
    while order := receive(channel):
        try:
            send(channel, {"done": _perform(order, wanted_device, channel)})
        except Exception as error:
            send(channel, {"error": explain(error)})
        torch.cuda.empty_cache()
    return None
