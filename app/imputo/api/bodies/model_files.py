"""An uploaded model is a stranger's, so it is first loaded and used in a process of its own."""

import resource
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from imputo.artefact.errors import ModelFileError, blaming_the_file
from imputo.artefact.tree import refuse_foreign
from imputo.errors import InvalidInputError
from imputo.imputer.model import FittedModel
from imputo.imputer.trial import try_out
from imputo.io.isolation import ParserError, isolated

PROCESS_BYTES = 400 * 2**20  # which its libraries take
TRIAL_BYTES, TRIAL_BYTES_FOR_A_BYTE = 512 * 2**20, 6
TRIAL_SECONDS, TRIAL_SECONDS_FOR_A_MIB = 60, 1


def trial_bytes(file_size: int) -> int:
    return TRIAL_BYTES + TRIAL_BYTES_FOR_A_BYTE * file_size


def _allow_only(more_bytes: int) -> None:
    """Where Linux says what the process has so far. The limit of every isolated process holds as well."""
    with suppress(OSError, ValueError):
        limit = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize() + more_bytes
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _trial(path: Path) -> Iterator[Any]:
    """Says that it has started, and then gives the fields of the model's record, or the reason to refuse it."""
    from imputo.reports.model import model_report

    torch.set_num_threads(1)
    yield None
    _allow_only(trial_bytes(path.stat().st_size))
    try:
        with blaming_the_file():
            model = FittedModel.load(path.read_bytes())
            try_out(model)
            fields: dict[str, Any] = {"method": model.method, "options": model.options, "seed": model.seed}
            fields |= model.summary() | {"warnings": list(map(asdict, model.notices))}
            model_report(model, fields)
    except ModelFileError as error:
        yield str(error)
    else:
        yield fields


def examine(path: Path) -> dict[str, Any]:
    """Gives the fields of the model's record."""
    try:
        with path.open("rb") as file:
            refuse_foreign(file.read(16))
    except ModelFileError as error:
        raise InvalidInputError(str(error)) from None
    seconds = TRIAL_SECONDS + TRIAL_SECONDS_FOR_A_MIB * (path.stat().st_size // 2**20)
    with closing(isolated(_trial, path, seconds=seconds)) as steps:
        next(steps)  # A process that does not start is no fault of the file's.
        try:
            outcome = next(steps)
        except ParserError:
            outcome = (
                f"The model's trial fills crashed, ran out of memory or took over {seconds} seconds. Train it again."
            )
    if isinstance(outcome, str):
        raise InvalidInputError(outcome)
    return outcome
