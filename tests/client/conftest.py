import pytest
from typer.testing import CliRunner

from imputo.cli import app


@pytest.fixture
def imputo(tmp_path, monkeypatch):
    def run(*arguments, status=0, **variables):
        result = CliRunner().invoke(app, arguments, env=variables, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    monkeypatch.setenv("IMPUTO_URL", "none")  # so that a command calls only a server that its test has named
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(run("example", "--rows", "60").stdout)
    return run
