"""Jobs' records, which are the truth about them, and their results."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from imputo.errors import ConflictError, NotFoundError, quoted
from imputo.registry.errors import GoneError
from imputo.registry.files import discard
from imputo.registry.records import UNFINISHED, File, Job, Process, after, now
from imputo.registry.store import Store

WORKER_COUNT = select(func.count()).where(Process.role == "worker")


def find_job(session: Session, job_id: str) -> Job:
    if job := session.get(Job, job_id):
        return job
    raise NotFoundError(f"There is no job {quoted(job_id)}. GET /jobs lists them.")


def finish(job: Job, status: str, error: str | None = None) -> None:
    job.status, job.error, job.finished_at = status, error, now()


def _drop_part(_: Session, file: File) -> None:
    file.state = "discarded"


def delete_parts_of_ended_jobs(store: Store) -> None:
    unfinished = select(Job.id).where(Job.status.in_(UNFINISHED))
    parts = select(File).where(File.job.is_not(None), File.state == "kept")
    store.change_each(parts.where(File.job.not_in(unfinished)), _drop_part)


def cancel_job(store: Store, job_id: str) -> Job:
    """Its workers see this when they next report progress."""
    with store.writing() as session:
        job = find_job(session, job_id)
        if job.status in UNFINISHED:
            finish(job, "cancelled")
        elif job.status != "cancelled":
            raise ConflictError(f"The job has already {job.status}, so there is nothing to cancel.")
    return job


def require_success(job: Job) -> None:
    if job.status != "succeeded":
        raise ConflictError(f"The job has no result: its status is {job.status}. {job.error or ''}".strip())


def result_file(job: Job) -> str:
    require_success(job)
    if not job.file:
        raise GoneError("The job's result has expired or was deleted. Run the job again.")
    return job.file


def changes_file(job: Job) -> str:
    if not job.request.get("changes"):
        raise NotFoundError('The job has no table of changes. Start an impute job with "changes": true.')
    result_file(job)
    assert job.changes_file
    return job.changes_file


def read_result(store: Store, job: Job) -> bytes:
    return store.files.read(result_file(job))


def _require_file_result(job: Job) -> None:
    if job.kind == "train":
        raise ConflictError("A train job's result is a model. Use PATCH or DELETE /models/{ref}.")


def _drop_result(session: Session, job: Job) -> None:
    discard(session, job.file)
    discard(session, job.changes_file)
    job.file = job.changes_file = job.least_certain = job.expires_at = None


def set_result_expiry(store: Store, job_id: str, seconds: float | None) -> Job:
    with store.writing() as session:
        job = find_job(session, job_id)
        _require_file_result(job)
        if job.status not in UNFINISHED:
            result_file(job)
            job.expires_at = after(seconds)
        job.expires_in = seconds
    return job


def delete_result(store: Store, job_id: str) -> None:
    with store.writing() as session:
        job = find_job(session, job_id)
        _require_file_result(job)
        require_success(job)
        _drop_result(session, job)
    store.files.tidy()


def delete_job(store: Store, job_id: str) -> None:
    with store.writing() as session:
        job = find_job(session, job_id)
        if job.status in UNFINISHED:
            raise ConflictError(f"The job is {job.status}. Wait for it to end, or cancel it.")
        _drop_result(session, job)
        session.delete(job)
    store.files.tidy()


def delete_expired_results(store: Store) -> None:
    store.change_each(select(Job).where(Job.expires_at <= now()), _drop_result)
