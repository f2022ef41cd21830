from imputo.registry.backup import back_up
from imputo.registry.records import FILE_COLUMNS, Job
from imputo.registry.store import Store
from imputo.settings import Settings


def test_a_backup_holds_both_files_of_a_job(tmp_path):
    settings = Settings(store=tmp_path / "store")
    with Store(settings) as store:
        job = Job(id="job", kind="impute", dataset="gone", request={}, status="succeeded")
        for name in FILE_COLUMNS:
            (tmp_path / name).write_text(name)
            with store.files.adding(tmp_path / name, "results", ".parquet") as key, store.writing() as session:
                setattr(job, name, store.files.keep(session, key).key)
                session.merge(job)
    back_up(settings, tmp_path / "backup")
    with Store(Settings(store=tmp_path / "backup")) as backup, backup.reading() as session:
        job = session.get(Job, "job")
        assert (backup.files.read(job.file), backup.files.read(job.changes_file)) == (b"file", b"changes_file")
