"""What DBOS runs. It records each step that has ended, so after a crash a job goes on from there.

    run_job     does a small job whole, and cuts a large one into parts
    gather      queues the parts, waits for them, and then queues their join
    run_task    does one part, or the join

A worker takes one `run_job` or `run_task` at a time from the queue, and neither waits for another. `gather` only waits,
outside the queue, so any number of jobs in parts leave every worker free.
"""

import asyncio
from collections.abc import Callable
from typing import Protocol

from dbos import DBOS, SetEnqueueOptions, WorkflowHandleAsync

from imputo.jobs.messages import Message
from imputo.jobs.queue import GATHER, QUEUE, RUN_JOB

PARTS_SHARE = 0.85  # of a job's progress; the rest is the join
LOOK_EVERY_SECONDS = 0.05


class Performer(Protocol):
    def perform(self, task: Message, workflow_id: str) -> Message | None:
        """None if the worker is stopping."""

    def fail(self, job_id: str, reason: str) -> bool:
        """False if the worker is stopping."""

    def wake(self) -> None: ...


def _when_over(call: Callable[[], None]) -> None:
    """Calls once DBOS has recorded the running workflow's end, and counts its place as free."""
    running = asyncio.current_task()
    assert running
    running.add_done_callback(lambda _: call())


def register_workflows(worker: Performer) -> None:
    # DBOS would drop a workflow that crashed too often in silence, so an attempt looks at the count and says why.
    @DBOS.workflow(name=RUN_JOB, max_recovery_attempts=None)
    async def run_job(job_id: str) -> None:
        _when_over(worker.wake)
        plan = await perform({"job": job_id, "stage": "begin", "files": [], "share": 1.0})
        if "parts" in plan:
            await DBOS.start_workflow_async(gather, job_id, plan)

    @DBOS.workflow(name="run_task", max_recovery_attempts=None)
    async def run_task(task: Message) -> Message:
        _when_over(worker.wake)
        return await perform(task)

    @DBOS.workflow(name=GATHER, max_recovery_attempts=None)
    async def gather(job_id: str, plan: Message) -> None:
        count, handles, files = len(plan["parts"]), [], []
        # New jobs and joins go first, and then the parts of the jobs that have the fewest.
        for part in plan["parts"]:
            with SetEnqueueOptions(priority=count):
                handles.append(await enqueue({"job": job_id, "stage": "part", "share": PARTS_SHARE / count} | part))
        # In order, so that of two bad cells the job names the first, whichever part ends first.
        for handle in handles:
            outcome = await handle.get_result(polling_interval_sec=LOOK_EVERY_SECONDS)
            if "error" in outcome:
                await fail(job_id, outcome["error"])
            files += outcome.get("files", [])
        if len(files) == count:
            join = {"job": job_id, "stage": "join", "files": plan["files"] + files, "share": 1 - PARTS_SHARE}
            await (await enqueue(join)).get_result()

    async def enqueue(task: Message) -> WorkflowHandleAsync[Message]:
        handle = await DBOS.enqueue_workflow_async(QUEUE, run_task, task)
        worker.wake()
        return handle

    @DBOS.step(name="perform")
    async def perform(task: Message) -> Message:
        assert DBOS.workflow_id
        outcome = await asyncio.to_thread(worker.perform, task, DBOS.workflow_id)
        # A step that never ends is not recorded, and so is left to the next worker.
        return await asyncio.Future() if outcome is None else outcome

    @DBOS.step(name="fail")
    async def fail(job_id: str, reason: str) -> None:
        if not await asyncio.to_thread(worker.fail, job_id, reason):
            await asyncio.Future()
