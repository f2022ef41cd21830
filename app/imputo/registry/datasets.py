"""Registering, finding and deleting datasets."""

from dataclasses import asdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from imputo.errors import ConflictError, InvalidInputError, NotFoundError, quoted
from imputo.registry.files import write_table
from imputo.registry.records import UNFINISHED, Dataset, Job, new_id
from imputo.registry.store import Store
from imputo.tables.column_types import type_columns
from imputo.tables.table import Table


def add_dataset(store: Store, table: Table, name: str | None) -> Dataset:
    if not table.row_count or not table.columns:
        raise InvalidInputError(
            "The table has no row of data. With curl, send a file by -F file=@NAME or --data-binary, since -d drops "
            "its line breaks."
        )
    typed = type_columns(table, {})
    columns = [{"name": t.column.name, "type": t.column.type, "missing_count": t.missing_count} for t in typed]
    warnings = [asdict(notice) for notice in (*table.notices, *(notice for t in typed for notice in t.notices))]
    dataset = Dataset(
        id=new_id(), name=name, row_count=table.row_count, columns=columns, read_as=table.read_as, warnings=warnings
    )
    path = store.dataset_path(dataset.id)
    write_table(path, table)
    try:
        with store.writing() as session:
            session.add(dataset)
    except BaseException:
        path.unlink()
        raise
    return dataset


def find_dataset(session: Session, reference: str) -> Dataset:
    """By id, or the newest with that name."""
    named = select(Dataset).where(Dataset.name == reference).order_by(Dataset.created_at.desc()).limit(1)
    if dataset := session.get(Dataset, reference) or session.scalar(named):
        return dataset
    raise NotFoundError(f"There is no dataset {quoted(reference)}. GET /datasets lists them.")


def delete_dataset(store: Store, dataset_id: str) -> None:
    with store.writing() as session:
        # By id only: a repeated request must not go on to delete the next dataset of that name.
        if not (dataset := session.get(Dataset, dataset_id)):
            raise NotFoundError(f"There is no dataset with the id {quoted(dataset_id)}. GET /datasets lists them.")
        if job := session.scalar(select(Job.id).where(Job.dataset == dataset.id, Job.status.in_(UNFINISHED))):
            raise ConflictError(f"Job {job} needs this dataset. Wait for the job to end, or cancel it.")
        session.delete(dataset)
    store.dataset_path(dataset.id).unlink(missing_ok=True)
