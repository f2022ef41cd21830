"""The API's side of the queue. A job's record is the truth about it; DBOS only sees to it that it runs."""

from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy.orm import Session

from imputo.errors import ConflictError, NotFoundError, quoted
from imputo.registry.records import UNFINISHED, Job, now
from imputo.registry.store import Store

APPLICATION = "imputo"
# Fixed, since DBOS would otherwise leave the jobs of an earlier release unrun.
APPLICATION_VERSION = "1"
QUEUE = "jobs"
WORKFLOW = "run_job"


def find_job(session: Session, job_id: str) -> Job:
    if job := session.get(Job, job_id):
        return job
    raise NotFoundError(f"There is no job {quoted(job_id)}. GET /jobs lists them.")


def finish(job: Job, status: str, error: str | None = None) -> None:
    job.status, job.error, job.finished_at = status, error, now()


class JobQueue:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._client = DBOSClient(
            system_database_url=store.url, serializer=DBOSPortableJSONSerializer(), application_name=APPLICATION
        )

    def submit(self, session: Session, job: Job) -> None:
        """The record and its place in the queue are one transaction."""
        session.add(job)
        session.flush()
        options: EnqueueOptions = {
            "workflow_name": WORKFLOW,
            "queue_name": QUEUE,
            "workflow_id": job.id,
            "app_version": APPLICATION_VERSION,
        }
        self._client.enqueue_in_transaction(session, options, job.id)

    def cancel(self, job_id: str) -> Job:
        with self._store.writing() as session:
            job = find_job(session, job_id)
            if job.status in UNFINISHED:
                finish(job, "cancelled")
            elif job.status != "cancelled":
                raise ConflictError(f"The job has already {job.status}, so there is nothing to cancel.")
        self._client.cancel_workflow(job_id)
        return job

    def close(self) -> None:
        self._client.destroy()
