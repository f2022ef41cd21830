"""The `imputo` command with points at which a test can hold it, so that a fault lands exactly there.

A test arms a point by making a file of its name in the folder HOLDS. The first process to reach the point renames that
file to NAME.held, and waits until it is gone. This module is also the template of the job processes.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from imputo.jobs import template

HOLDS = Path(os.environ["HOLDS"])


def hold(point):
    with suppress(FileNotFoundError):
        held = (HOLDS / point).rename(HOLDS / f"{point}.held")
        while held.exists():
            time.sleep(0.02)
        return True
    return False


def hold_after_storing(storage):
    put = storage.put

    def put_and_hold(self, key, source):
        put(self, key, source)
        hold(f"stored-{Path(key).parent}")

    storage.put = put_and_hold


def run_command():
    from imputo.cli import app
    from imputo.registry.bucket import Bucket
    from imputo.registry.storage import Folder

    hold_after_storing(Folder), hold_after_storing(Bucket)
    template.__name__ = __spec__.name
    app(prog_name="imputo")


def run_template():
    import torch

    from imputo.imputer import parts
    from imputo.jobs import tasks

    fit, train = tasks.fit, tasks.STAGES["train"]["begin"]

    def fit_and_hold(*arguments, report, **options):
        def report_and_hold(progress):
            report(progress)
            hold("training")
            if (HOLDS / "greedy").exists():
                taken = torch.ones(400 * 2**20, dtype=torch.uint8)
                hold("greedy")
                del taken
            if hold("gpu-full"):
                raise torch.OutOfMemoryError("CUDA out of memory")
            if hold("allocation"):
                torch.empty(2**60, dtype=torch.uint8)

        imputer = fit(*arguments, report=report_and_hold, **options)
        report_and_hold(0.99)  # a quick method reports nothing by itself
        return imputer

    def train_and_hold(task):
        done = train(task)
        whole = task.output.read_bytes()
        task.output.write_bytes(whole[: len(whole) // 2])
        hold("half-written")
        task.output.write_bytes(whole)
        return done

    tasks.fit, tasks.STAGES["train"]["begin"] = fit_and_hold, train_and_hold

    def held_at_its_start(stage):
        def hold_and_work(task):
            hold(f"part-{task.work[0]}" if task.work else "join")
            return stage(task)

        return hold_and_work

    for stages in (tasks.STAGES["impute"], tasks.STAGES["evaluate"]):
        stages |= {name: held_at_its_start(stages[name]) for name in ("part", "join")}
    parts.MOST_PART_CELLS = 50_000  # so that each stored chunk of 20,000 rows is a part
    template.main(sys.argv[1])


if __name__ == "__main__":
    run_command() if sys.argv[1] in ("serve", "worker") else run_template()
