"""The queue. A job's record says what was asked and how it ended, and DBOS knows which worker does what of it."""

from collections.abc import Callable, Collection

from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from imputo.registry.database import explained
from imputo.registry.errors import BusyError
from imputo.registry.jobs import WORKER_COUNT
from imputo.registry.records import UNFINISHED, Job
from imputo.registry.store import Store

APPLICATION = "imputo"
# Fixed, since DBOS would otherwise leave the jobs of an earlier release unrun.
APPLICATION_VERSION = "1"
QUEUE = "jobs"
RUN_JOB, GATHER = "run_job", "gather"
_ENDED = ("SUCCESS", "ERROR", "CANCELLED")
_COUNTS = select(Job.status, func.count()).where(Job.status.in_(UNFINISHED)).group_by(Job.status)


class JobQueue:
    def __init__(self, store: Store, longest: int) -> None:
        self._store, self._longest = store, longest
        self.client = DBOSClient(
            system_database_url=store.database.url,
            dbos_system_schema=store.database.queue_schema,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            lazy=True,
            retry_connection_errors=False,
        )
        # A worker in the same process sets this, and so need not wait for its next poll.
        self.wake_worker: Callable[[], None] = lambda: None

    def submit(self, session: Session, job: Job) -> None:
        """The record and its place in the queue are one transaction."""
        counts = dict(session.execute(_COUNTS).all())
        # A job in parts counts as running also while all of them wait.
        without_a_worker = max(0, counts.get("running", 0) - session.scalars(WORKER_COUNT).one())
        if counts.get("queued", 0) + without_a_worker >= self._longest:
            raise BusyError(
                f"{self._longest} jobs are queued, which is IMPUTO_MAX_QUEUED_JOBS. Try again later, or add workers."
            )
        session.add(job)
        session.flush()
        self._enqueue(session, job.id)

    def _enqueue(self, session: Session, job_id: str) -> None:
        """Does nothing if DBOS knows the job."""
        options: EnqueueOptions = {
            "workflow_name": RUN_JOB,
            "queue_name": QUEUE,
            "workflow_id": job_id,
            "app_version": APPLICATION_VERSION,
        }
        self.client.enqueue_in_transaction(session, options, job_id)

    def under_way(self, **filters: str | list[str]) -> list[WorkflowStatus]:
        return self._workflows(status="PENDING", **filters)

    def _workflows(self, **filters: str | list[str]) -> list[WorkflowStatus]:
        with explained():
            return self.client.list_workflows(load_input=False, load_output=False, **filters)  # type: ignore[arg-type]

    def turn_of(self, workflow_id: str) -> int:
        """How many workers have taken the workflow since one handed it back. 0 unless this process has it."""
        runs = self.under_way(workflow_ids=[workflow_id], executor_id=self._store.process)
        return (runs[0].recovery_attempts or 1) if runs else 0

    def show_as_queued(self, runs: Collection[WorkflowStatus]) -> None:
        """For workflows that lose their worker. A job that is in parts already stays running."""
        begun = select(Job).where(Job.id.in_([run.workflow_id for run in runs]), Job.status == "running")

        def put_back(_: Session, job: Job) -> None:
            job.status, job.progress, job.started_at = "queued", 0.0, None

        self._store.change_each(begun, put_back)

    def hand_back(self) -> None:
        """This process's workflows return to their places, and unlike after a crash it is not counted against them."""
        self.show_as_queued(runs := self.under_way(executor_id=self._store.process))
        for run in runs:
            with explained():
                self.client.resume_workflow(run.workflow_id, queue_name=run.queue_name)

    def tidy(self) -> None:
        """Deletes what DBOS has finished, and queues the unfinished jobs that it lacks, as after a restore."""
        runs = self._workflows(name=[RUN_JOB, GATHER])
        active = {run.parent_workflow_id or run.workflow_id for run in runs if run.status not in _ENDED}
        if ended := [run.workflow_id for run in runs if run.name == RUN_JOB and run.workflow_id not in active]:
            with explained():
                self.client.delete_workflows(ended, delete_children=True)
        unfinished = select(Job.id).where(Job.status.in_(UNFINISHED)).order_by(Job.created_at)
        self._store.change_each(unfinished.where(Job.id.not_in(active)), self._enqueue)

    def close(self) -> None:
        self.client.destroy()
