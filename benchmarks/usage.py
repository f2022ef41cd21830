"""Watches what a process uses."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def measuring(process: psutil.Process) -> Iterator[dict[str, float]]:
    """Seconds, and the process's CPU seconds and peak resident MiB, which are read every 10 ms."""
    figures, done, began, cpu = {"MiB": 0.0}, threading.Event(), time.perf_counter(), sum(process.cpu_times()[:2])

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # a job's process ends with a long job
            while not done.wait(0.01):
                figures["MiB"] = max(figures["MiB"], process.memory_info().rss / 2**20)
                figures["cpu s"] = sum(process.cpu_times()[:2]) - cpu

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield figures
    finally:
        figures["s"] = time.perf_counter() - began
        done.set()
        watcher.join()
