"""The commands behind docs/benchmarks.md, run small."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.samples import garden, with_gaps

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def run(name, *arguments, before=""):
    script = f"{before}\nimport runpy; runpy.run_module('benchmarks.{name}', run_name='__main__')"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def tables(finished, status=0):
    """The Markdown tables that a command printed, each as a list of rows."""
    assert finished.returncode == status, finished.stderr
    found = []
    for block in finished.stdout.split("\n\n"):
        if lines := [line[2:-2].split(" | ") for line in block.splitlines() if line.startswith("| ")]:
            found.append([dict(zip(lines[0], cells, strict=True)) for cells in lines[1:]])
    return found


def test_the_stored_peers_errors_are_of_todays_cases_and_are_those_in_the_docs():
    finished = run("accuracy", "--methods")
    [peers] = tables(finished)
    assert len(peers) == 4
    assert finished.stdout.strip() in (ROOT / "docs/benchmarks.md").read_text()


def test_a_file_with_gaps_of_its_own_is_scored_against_peers_on_the_same_cells(tmp_path):
    pd.DataFrame(with_gaps(garden(200), 0.05)).to_csv(file := tmp_path / "garden.csv", index=False)
    given = file, "--peer-errors", tmp_path / "errors.csv"
    assert run("peers", *given, "--peers", "IterativeImputer", "KNNImputer", "missForest").returncode == 0
    peers, (auto, mean) = tables(run("accuracy", *given, "--methods", "auto:fast", "mean"))
    assert len(peers) == 3 and all(1 <= float(peer["Error ratio"]) < float(mean["Error ratio"]) for peer in peers)
    assert 0.7 < float(auto["Error ratio"]) < 1.1 and float(auto["Against the mean"]) < float(mean["Against the mean"])
    assert 0.8 < float(auto["Coverage"]) < 0.98 and float(auto["ECE"]) < 0.15
    assert float(auto["Interval score"]) < 0.7 < float(mean["Interval score"])
    [[other_cells]] = tables(run("accuracy", *given, "--methods", "mean", "--share", 0.5))
    assert other_cells["Error ratio"] == "nan"


def test_speed_times_every_work_beside_its_peer():
    [rows] = tables(run("speed", "--efforts", "fast", "--scale", 0.01))
    assert [row["Peer"] for row in rows] == ["Forests", "Linear", "Forests", "LightGBM", "LightGBM"]
    assert all(row["`fast`"].endswith("s)") for row in rows)


def test_scaling_relates_each_time_to_the_first():
    [(first, second)] = tables(run("scaling", "100x3", "1000x6", "--efforts", "fast"))
    assert first["`fast`"].endswith("(1.0)") and second["Rows x columns"] == "1,000 x 6"


def test_pooling_and_related_print_their_tables():
    [[pooled]] = tables(run("pooling", "costs", "--samples", 3, "--effort", "fast"))
    assert abs(float(pooled["Bias"].split()[0])) < 0.2
    [rows] = tables(run("related", "ChickWeight", "--effort", "fast"))
    assert [row["Gaps"] for row in rows] == ["cells", "runs"]
    assert all(float(row["Imputo"]) < float(row["Group mean"]) for row in rows)


def test_every_part_of_the_gpu_benchmark_can_be_rehearsed():
    *checks, sweep, thresholds = tables(run("gpu", "--rehearse"))
    assert [[row["Agree"] for row in rows] for rows in checks] == [["True"] * count for count in (1, 3, 1, 5)]
    assert (len(sweep), len(thresholds)) == (4, 2)


def test_the_gpu_benchmark_fails_where_torch_computes_otherwise():
    fault = "import torch; exp = torch.exp; torch.exp = lambda tensor, **more: exp(1.2 * tensor, **more)"
    finished = run("gpu", "fill", "--rehearse", before=fault)
    [[row]] = tables(finished, status=1)
    assert row["Agree"] == "False" and "disagree in: fill" in finished.stderr


def test_the_gpu_benchmark_needs_a_gpu_and_no_package_of_the_service():
    absent = ["pydantic", "pyarrow", "safetensors", "lightgbm", "pandas"]
    bare = f"import os, sys; sys.modules.update(dict.fromkeys({absent})); os.environ['CUDA_VISIBLE_DEVICES'] = ''"
    refused = run("gpu", "fill", before=bare)
    assert refused.returncode == 1 and "only --rehearse" in refused.stderr
    assert len(tables(run("gpu", "fill", "thresholds", "--rehearse", before=bare))) == 3
