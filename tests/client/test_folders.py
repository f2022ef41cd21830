"""Folders of Parquet files, as sources and targets."""

import json
from datetime import datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from imputo.connectors.transfer import as_one_file

MEAN = ("--method", "mean", "--no-find-structure", "--no-find-rules")


def write(path, **columns):
    options = columns.pop("options", {})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def layout(folder):
    return sorted(str(path.parent.relative_to(folder)) for path in Path(folder).rglob("*.parquet"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def lake(imputo):
    frame = pd.read_csv("in.csv").assign(site=["007", "a/b=c ü", "007"] * 20, year=pd.array([9, 10] * 30, "Int64"))
    frame.loc[0, "site"] = None
    frame.to_parquet("lake", partition_cols=["year", "site"], index=False)
    Path("lake/_SUCCESS").touch(), Path("lake/year=9/.part.crc").write_text("checksum")
    return frame


def test_a_folder_keeps_its_partitions_and_a_row_moves_to_the_one_that_was_filled(imputo, lake):
    imputo("fill", "lake", "out", "--changes", "fills.parquet", "--key", "id", *MEAN)
    assert layout("out") == [place for place in layout("lake") if "HIVE" not in place]
    filled = pd.read_parquet("out").astype({"site": str, "year": "Int64"}).set_index("id").loc[lake.id].reset_index()
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled[lake.columns].mask(lake.isna()), lake, check_dtype=False)
    fills = pd.read_parquet("fills.parquet")
    assert len(fills) == lake.isna().sum().sum()
    assert fills[fills.column_name == "site"][["id", "fill"]].values.tolist() == [[lake.id[0], "007"]]


def test_a_file_becomes_a_folder_and_a_folder_a_file(imputo):
    imputo("fill", "in.csv", "out", "--partition-by", "smoker", *MEAN)
    imputo("fill", "out", "again.csv", *MEAN)
    again = pd.read_csv("again.csv")
    assert layout("out") == [f"smoker={value}" for value in sorted(set(again.smoker))] and len(again) == 60


def test_partition_columns_stay_in_the_files_where_polars_put_them(imputo):
    sent = pl.read_csv("in.csv").with_columns(part=pl.int_range(60, dtype=pl.Int8) % 2)
    sent.write_parquet("lake", partition_by="part")
    imputo("fill", "lake", "out/", *MEAN)
    assert pl.read_parquet("out/").schema == sent.schema and layout("out") == ["part=0", "part=1"]


def test_files_may_differ_as_a_tables_do_over_time(tmp_path):
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    ends = [datetime(2024, 1, 1), datetime(9999, 12, 31)]
    write(tmp_path / "day=2/0", dose=pa.nulls(1), age=pa.array([1], pa.int8()), end=ends[:1], options=spark)
    write(tmp_path / "day=10/a.parquet", age=[300], dose=[0.5], end=ends[1:], new=["x"], options=spark)
    write(tmp_path / "day=11/a.parquet", new=pa.array(["y"]).dictionary_encode())
    write(tmp_path / "_temporary/0/a.parquet", age=[0])
    with as_one_file(tmp_path) as file:
        assert pq.read_table(file).to_pydict() == {
            "dose": [None, 0.5, None],
            "age": [1, 300, None],
            "end": [*ends, None],
            "new": [None, "x", "y"],
            "day": [2, 10, 11],
        }


@pytest.mark.parametrize(
    ("spoil", "arguments", "cause"),
    [
        (lambda: Path("lake/notes.csv").write_text("a\n1"), ["out"], "not a Parquet file"),
        (lambda: Path("lake/year=9/site=007/cut.parquet").write_bytes(b"PAR1 cut"), ["out"], "cut.parquet cannot be"),
        (lambda: write("lake/year=11/a.parquet", age=[1]), ["out"], "different columns"),
        (lambda: write("lake/year=11/site=x/a.parquet", age=["old"]), ["out"], "'age' is string in"),
        (lambda: Path("lake/_delta_log").mkdir(), ["out"], "Delta Lake"),
        (lambda: write("out/a.parquet", age=[1]), ["out"], "--replace"),
        (lambda: Path("out").mkdir() or Path("out/thesis.txt").touch(), ["out", "--replace"], "thesis.txt"),
        (lambda: Path("link").symlink_to("lake"), ["link", "--replace"], "same file, folder"),
        (lambda: None, ["lake/year=9/filled"], "same file, folder"),
        (lambda: None, ["lake/filled.parquet"], "same file, folder"),
        (lambda: None, [".", "--replace"], "same file, folder"),
        (lambda: None, ["out", "--partition-by", "absent"], "no column 'absent'"),
        (lambda: write("out/a.parquet", age=[1]), ["out", "--replace", "--set", "strict=1", "--draws", "1"], "strict"),
    ],
)
def test_a_refusal_changes_no_file(imputo, lake, tmp_path, spoil, arguments, cause):
    spoil()
    before = contents(tmp_path)
    [line] = imputo("fill", "lake", *arguments, *MEAN, status=1).stderr.splitlines()
    assert cause in line and contents(tmp_path) == before


def test_a_failure_while_writing_keeps_the_old_folder_and_a_success_keeps_none_of_it(imputo, lake, tmp_path):
    write("out/year=8/old.parquet", age=[1])
    before = contents(tmp_path)
    lake.assign(site=["fine"] * 30 + ["too long" * 40] * 30).to_parquet("long.parquet")
    imputo("fill", "long.parquet", "out", "--partition-by", "site", "--replace", *MEAN, status=1)
    Path("long.parquet").unlink()
    assert contents(tmp_path) == before
    imputo("fill", "lake", "out", "--replace", *MEAN)
    assert len(pd.read_parquet("out")) == 60 and {path.name for path in tmp_path.iterdir()} == {"in.csv", "lake", "out"}


@pytest.mark.slow
def test_the_commands_of_a_server_take_a_folder(imputo, lake, server, monkeypatch):
    monkeypatch.setenv("IMPUTO_URL", str(server.base_url))
    model = json.loads(imputo("train", "lake", *MEAN).stdout)
    assert {"site", "year"} < {column["name"] for column in model["columns"]}
    imputo("impute", model["id"], "lake", "out", "--certainty")
    assert pd.read_parquet("out").bmi_certainty.count() == lake.bmi.isna().sum()
