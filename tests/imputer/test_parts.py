"""A table that is filled in parts gets every byte that it gets whole."""

from dataclasses import replace

import pandas as pd
import pyarrow.parquet as pq
import pytest

from imputo.imputer import bulk, parts, pieces, review
from imputo.imputer.bulk import AuditedOptions, fill_into
from imputo.imputer.changes import Changes
from imputo.imputer.parts import PartedFill
from imputo.io.chunked import ChunkedColumns, ChunkedTable
from imputo.io.json.reader import table_from_rows
from tests.samples import garden, garden_model, read, train, with_gaps
from tests.structure.tables import visits

CHUNK_ROWS = 25


def stored(table):
    starts = [*range(0, table.row_count, CHUNK_ROWS), table.row_count]
    columns = ChunkedColumns(table.columns, starts, lambda name, at: table.columns[name][starts[at] : starts[at + 1]])
    return ChunkedTable(columns, table.row_count, table.metadata)


@pytest.fixture
def same_in_parts(tmp_path, monkeypatch):
    """Gives the warnings' codes."""
    monkeypatch.setattr(parts, "FEWEST_PART_CELLS", 1)
    monkeypatch.setattr(pieces, "MOST_PIECE_ROWS", 60)
    monkeypatch.setattr(review, "MOST_ROWS", 20)
    monkeypatch.setattr(review, "MOST_FILLS", 25)
    monkeypatch.setattr(bulk, "thread_count", lambda: 2)

    def compare(model, table, **asked):
        table, options, target = stored(table), AuditedOptions(seed=3, **asked), tmp_path / "result"
        changes = Changes(tmp_path / "changes", options.key, "model") if options.changes else None

        def outcome(written, seen):
            return written, seen.summary(), target.read_bytes(), changes and changes.path.read_bytes()

        whole = outcome(
            fill_into(model, table, target, options, changes=changes, review=(seen := review.Review())), seen
        )
        fill = PartedFill(model, table, options, changes, lambda _: None)
        assert fill.cut(1, tmp_path) == []
        for workers in (2, 3):
            cut = fill.cut(workers, tmp_path)
            files = [tmp_path / f"part-{number}" for number in range(workers)]
            for part, file in reversed(list(zip(cut, files, strict=True))):
                fill.fill(part, file)
            seen = review.Review()
            assert outcome(fill.join(files, target, seen), seen) == whole
        return {notice.code for notice in whole[0].notices}

    return compare


def odd_garden():
    rows = [row | {"ref": f"r{n % 99}"} for n, row in enumerate(with_gaps(garden(100, seed=4), 0.25))]
    for row in (rows[30], rows[90]):
        row |= {"size": "huge", "height": 900.5}
    return rows


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
def test_with_draws_and_an_id_that_repeats_in_another_part(same_in_parts, form):
    table = read(pd.DataFrame(odd_garden()).to_csv(index=False))
    codes = same_in_parts(garden_model("auto"), table, format=form, draws=2, id_column="ref", certainty=True)
    assert {"repeated_id", "unseen_category"} <= codes


def test_with_changes_and_withheld_fills(same_in_parts, tmp_path):
    table = read(pd.DataFrame(odd_garden()).to_parquet())
    codes = same_in_parts(garden_model("auto"), table, changes=True, key=["ref"], min_certainty=0.5, row_offset=7)
    assert "below_min_certainty" in codes and pq.read_metadata(tmp_path / "changes").num_rows > 20


def test_with_a_column_whose_type_shows_in_the_last_part(same_in_parts, tmp_path):
    rows = [row | {"extra": None if n < 45 else n if n < 99 else "x"} for n, row in enumerate(odd_garden())]
    same_in_parts(garden_model("auto"), replace(table_from_rows(rows), json_rows=None))
    assert pd.read_parquet(tmp_path / "result").extra[98:].tolist() == ["98", "x"]


def test_with_rules_and_censored_cells(same_in_parts):
    rows = [{"low": n % 10 + n / 100, "high": n % 10 + 5.5, "paid": n % 3 > 0, "pay": n % 7 + 1} for n in range(100)]
    rows = [row | {"pay": row["pay"] if row["paid"] else None} for row in rows]
    columns = {"pay": {"applies_if": "paid == True"}, "low": {"fill_censored": True}}
    model, sent = train(rows, rules=["low <= high"], columns=columns), with_gaps(rows, 0.2)
    for row in (10, 60, 95):
        sent[row] |= {"low": 9.0, "high": 6.5}
        sent[row + 1] |= {"low": "<3"}
    assert "rule_broken" in same_in_parts(model, read(pd.DataFrame(sent).to_csv(index=False)), changes=True)


@pytest.mark.slow
def test_with_groups_and_time(same_in_parts):
    model = train(visits(), columns={"patient": {"role": "group"}, "visit": {"role": "time"}})
    rows = visits(40, seed=1)
    rows[3]["x"], rows[50]["y"] = 1e6, "<3"
    shuffled = pd.DataFrame(rows).sample(frac=1, random_state=0)
    one_series = pd.DataFrame(rows).assign(patient=1, visit=range(len(rows)))
    for frame in (shuffled, one_series):
        table = read(frame.to_csv(index=False))
        assert "outside_training_range" in same_in_parts(model, table, draws=2, format="parquet")
        same_in_parts(model, table, changes=True, look_ahead=False)
    assert "rows_not_placed" in same_in_parts(model, read(shuffled.drop(columns="visit").to_csv(index=False)))


@pytest.mark.parametrize(
    ("rows", "draws", "workers", "count"),
    [(10_000, 0, 8, 1), (500_000, 0, 1, 1), (500_000, 0, 2, 2), (500_000, 100, 1, 14), (500_000, 100, 4, 16)],
)
def test_parts_are_some_seconds_long_and_as_many_for_each_worker(tmp_path, rows, draws, workers, count):
    model = garden_model("mean")
    rows = rows * 5 // len(model.columns)
    table = replace(table := stored(table_from_rows(garden(1))), row_count=rows)
    table.columns = replace(table.columns, starts=list(range(0, rows, 1000)))
    cut = PartedFill(model, table, AuditedOptions(draws=draws), None, lambda _: None).cut(workers, tmp_path)
    assert max(1, len(cut)) == count
