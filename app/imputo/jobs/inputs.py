"""A job's dataset and model on the worker's machine, where they wait for its next part."""

import threading
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Inputs:
    job: str
    paths: dict[str, Path] = field(default_factory=dict)  # by the id of the dataset or the model
    held: ExitStack = field(default_factory=ExitStack)


class Shelf:
    """Holds one job's inputs, so that the scratch folder does not grow with the number of jobs."""

    def __init__(self) -> None:
        self._kept: Inputs | None = None
        self._lock = threading.Lock()

    def take(self, job_id: str) -> Inputs:
        with self._lock:
            if self._kept and self._kept.job == job_id:
                inputs, self._kept = self._kept, None
                return inputs
        return Inputs(job_id)

    def put(self, inputs: Inputs) -> None:
        with self._lock:
            if self._kept:
                self._kept.held.close()
            self._kept = inputs

    def clear_unless(self, job_ids: Collection[str]) -> None:
        with self._lock:
            if self._kept and self._kept.job not in job_ids:
                self._kept.held.close()
                self._kept = None
