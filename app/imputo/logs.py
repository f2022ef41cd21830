"""Logs as one JSON object a line, which never hold a cell value or a key."""

import json
import logging
import os
import time
import traceback
import warnings
from datetime import UTC, datetime
from typing import Any

STDERR = 2


def _describe(error: BaseException | None) -> list[dict[str, Any]]:
    """Types and places only, because an exception's message often quotes the value that caused it."""
    chain: list[dict[str, Any]] = []
    while error and len(chain) < 5:
        frames = [
            f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)
        ]
        chain.append({"type": type(error).__name__, "frames": frames[-15:]})
        error = error.__cause__ or error.__context__
    return chain


def _message(record: logging.LogRecord) -> str:
    """Of a library that handles users' data, only the words that it has in its source."""
    sees_no_cells = record.name.startswith(("imputo", "uvicorn", "dbos"))
    return (record.getMessage() if sees_no_cells else str(record.msg)).partition("\n")[0]


def _log_warning(_: Warning | str, category: type[Warning], filename: str, lineno: int, *__: Any) -> None:
    logging.getLogger(__name__).warning("%s at %s:%d", category.__name__, filename, lineno)


def _entry(moment: float, level: str, message: str, named: dict[str, Any]) -> dict[str, Any]:
    written = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
    return {"time": written, "level": level, "message": message, **named}


def write_info(message: str, named: dict[str, Any]) -> None:
    """Writes the line that `logging` would, in a quarter of its time."""
    line = json.dumps(_entry(time.time(), "info", message, named))
    try:  # noqa: SIM105
        os.write(STDERR, f"{line}\n".encode())
    except OSError:
        pass  # A full disk or a closed pipe must not fail the work that is logged.


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _entry(record.created, record.levelname.lower(), _message(record), getattr(record, "facts", {}))
        if record.exc_info:
            entry["exception"] = _describe(record.exc_info[1])
        return json.dumps(entry)


def facts(**named: Any) -> dict[str, Any]:
    """For a log call's `extra`."""
    return {"facts": named}


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("imputo").setLevel(level.upper())
    warnings.showwarning = _log_warning  # type: ignore[assignment]
    # DBOS adds a handler in its own format unless its logger has one.
    queue = logging.getLogger("dbos")
    queue.handlers, queue.propagate = [handler], False
    queue.setLevel(logging.WARNING)
