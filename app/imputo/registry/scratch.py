"""Each process's own folder for files in the making. It is locked for as long as the process lives."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from imputo.registry.records import new_id


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """The system frees the lock when its holder dies. Without `wait`, raises BlockingIOError."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


@contextmanager
def own_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(mode=0o700, exist_ok=True)
    folder = parent / new_id()
    with locked(parent):  # or another process could find the new folder unlocked
        folder.mkdir(mode=0o700)
        descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def remove_abandoned(parent: Path) -> set[str]:
    """Returns the ids of the dead processes whose folders these were."""
    dead = set()
    with suppress(BlockingIOError), locked(parent, wait=False):
        for folder in parent.iterdir():
            with suppress(BlockingIOError, FileNotFoundError), locked(folder, wait=False):
                shutil.rmtree(folder, ignore_errors=True)
                dead.add(folder.name)
    return dead
