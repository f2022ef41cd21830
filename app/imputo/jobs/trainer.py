"""The child process that trains. It reads one task a line, and answers with lines of JSON.

It knows nothing of the database, and exits when its input closes, so it cannot outlive its worker.
"""

import json
import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

REPORT_EVERY_SECONDS = 0.25
USE_LESS_MEMORY = "Use fewer rows or columns, a lower effort, or a larger machine."

Message = dict[str, Any]


def _train(task: Message, send: Callable[[Message], None]) -> Message:
    from imputo.imputer import fit
    from imputo.registry.files import read_table, write_atomically
    from imputo.tables.column_types import ColumnOptions

    last_report = time.monotonic()

    def report(progress: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > REPORT_EVERY_SECONDS:
            last_report = time.monotonic()
            send({"progress": min(progress, 0.99)})

    imputer = fit(
        read_table(Path(task["dataset_path"])),
        task["method"],
        options=task["options"],
        columns={name: ColumnOptions.model_validate(options) for name, options in task["columns"].items()},
        seed=task["seed"],
        device=task["device"],
        report=report,
    )
    content = imputer.save()
    write_atomically(Path(task["model_path"]), content)
    return {"columns": imputer.describe(), "warnings": list(map(asdict, imputer.notices)), "size_bytes": len(content)}


def _read_tasks(tasks: queue.SimpleQueue[Message]) -> None:
    for line in sys.stdin:
        tasks.put(json.loads(line))
    os._exit(0)


def main() -> None:
    tasks: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=_read_tasks, args=(tasks,), daemon=True).start()
    # Whatever a library prints goes to the log, and not into the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.nice(10)  # requests go first

    # Imported only now, so that a worker's death is noticed during these seconds too.
    import torch

    import imputo.imputer  # noqa: F401
    from imputo.errors import ImputoError

    # Dead units and far clusters give denormal numbers, which slow a CPU down manyfold.
    torch.set_flush_denormal(True)

    def send(message: Message) -> None:
        print(json.dumps(message, allow_nan=False), file=answers, flush=True)

    while True:
        task = tasks.get()
        try:
            send({"model": _train(task, send)})
        except ImputoError as error:
            send({"error": str(error)})
        except (MemoryError, torch.OutOfMemoryError):
            send({"error": f"Training ran out of memory. {USE_LESS_MEMORY}"})
        except OSError as error:
            send({"error": f"The model could not be stored: {error.strerror}. Check the store's disk."})
        except Exception as error:
            logging.exception("Training failed")
            send(
                {"error": f"Training hit a fault in Imputo ({type(error).__name__}). The server's log has the details."}
            )


if __name__ == "__main__":
    main()
