"""A backup of a running service, restored into a new store of another kind."""

import pytest

from tests.backends import remote_settings
from tests.service import WAIT, serving, start

pytestmark = pytest.mark.slow


def test_a_backup_taken_during_a_job_restores_everything_into_another_kind_of_store(cluster, request, tmp_path):
    api, backup, new = cluster.api, tmp_path / "backup", tmp_path / "new"
    model = api.model(name="kept")
    api.put("/models/kept/aliases/prod")
    bulk = api.finished(kind="impute", model=model, changes=True)
    with cluster.holding("training") as is_held:
        running, queued = cluster.named_job(), cluster.named_job()
        is_held()
        assert start(cluster.folder, "backup", backup, **cluster.settings).wait() == 0, api.log()

    def state(server):
        filled = server.post("/impute", json={"model": "kept@prod", "rows": [{}], "draws": 1, "seed": 0}).json()
        files = [server.get(f"/jobs/{bulk['id']}/{part}").raise_for_status().content for part in ("result", "changes")]
        return filled, server.get("/datasets").json(), files

    def contents():
        return {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()}

    postgres, written = request.getfixturevalue("postgres"), contents()
    if "storage_url" in cluster.settings:
        settings = {"database_url": postgres.new_database()}  # with a folder, as the cluster file has it
    else:
        settings = remote_settings(postgres, request.getfixturevalue("s3"))
    new.mkdir()
    assert [start(new, "restore", backup, **settings).wait() for _ in range(2)] == [0, 1]
    assert "not empty" in (new / "log").read_text() and contents() == written
    with serving(new, **settings) as restored:
        assert state(restored) == state(api)
        assert [restored.look(job, WAIT)["status"] for job in (running, queued)] == ["succeeded"] * 2
        assert restored.get(f"/models/{restored.model(name='kept')}").json()["version"] == 2
