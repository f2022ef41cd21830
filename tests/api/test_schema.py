"""Requests generated from the OpenAPI schema get no 500, and answers that the schema allows."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.service import serving

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Known names lead most requests past the look-up, and into the code that does the work.
CONFIGURATION = """
[dictionaries]
known = {{ values = ["patients"] }}
jobs = {{ values = ["{job}", "patients"] }}
quick = {{ values = ["mean"] }}

[parameters]
"query.model" = {{ dictionary = "known", probability = 0.9 }}
"body.model" = {{ dictionary = "known", probability = 0.9 }}
"body.dataset" = {{ dictionary = "known", probability = 0.9 }}
"body.method" = {{ dictionary = "quick", probability = 0.9 }}
"path.ref" = {{ dictionary = "known", probability = 0.5 }}
"path.id" = {{ dictionary = "jobs", probability = 0.5 }}

[[operations]]
include-path-regex = "report$"
generation.max-examples = 8

[[operations]]
include-path-regex = "^/(impute|datasets)$"
generation.max-examples = 150

[generation]
max-examples = 25
"""


@pytest.mark.slow
def test_schemathesis_finds_no_fault(tmp_path):
    with serving(tmp_path) as server:
        rows = [{"age": 20 + n % 13, "smoker": n % 3 == 0} for n in range(40)]
        job = server.finished(dataset=server.dataset(rows, name="patients"), name="patients")
    with serving(tmp_path, "--no-worker", max_queued_jobs=10_000) as server:
        server.put("/models/patients/aliases/kept").raise_for_status()  # so that it outlasts the DELETE requests
        (tmp_path / "schemathesis.toml").write_text(CONFIGURATION.format(job=job["id"]))
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.base_url}/openapi.json"]
        command += ["--checks", CHECKS, "--seed", "0", "--generation-database", "none"]
        command += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]
        command += ["--header", "Prefer: wait=0"]  # no worker runs the jobs
        run = subprocess.run([*command, "--request-timeout", "120"], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-20_000:] + run.stderr
        assert '"route": "/impute", "status": 200' in server.log()
