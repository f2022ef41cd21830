"""Logs as one JSON object a line, which never hold a cell value or a key."""

import json
import logging
import traceback
import warnings
from datetime import UTC, datetime
from typing import Any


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


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": _message(record),
            **getattr(record, "facts", {}),
        }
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
