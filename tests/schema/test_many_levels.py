import numpy as np
import pyarrow as pa
import pytest

from imputo.errors import InvalidInputError
from imputo.io.json.reader import table_from_rows
from imputo.parsing import category_column
from imputo.schema.detection.types import type_column
from imputo.schema.options import ColumnOptions
from imputo.tables.cells import TEXT
from tests.samples import read

RANDOM = np.random.default_rng(0)
DEALT = RANDOM.choice(np.arange(10_000, 100_000), 400, replace=False)
IN_BLOCKS = (RANDOM.integers(11, 60, 8)[:, None] * 1000 + RANDOM.choice(80, 20, replace=False)).ravel()
SALARIES = RANDOM.lognormal(10.6, 0.3, 400).clip(10_000, 99_999).round().astype(int)


def column(cells, name="x", **options):
    return type_column(table_from_rows([{name: cell} for cell in cells]), name, ColumnOptions(**options)).column


def repeated(values):
    return np.tile(values, 3).tolist()


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("zip", repeated([10115, 20095, 80331]), "category"),
        ("Billing Postcode", repeated([2000, 3000, 4000]), "category"),
        ("product_no", repeated([101, 102, 205]), "category"),
        ("store", repeated([4711, 4712, 5230]), "category"),
        ("x", repeated(DEALT), "category"),
        ("x", repeated(IN_BLOCKS), "category"),
        ("zip", DEALT.tolist(), "text"),
        ("x", DEALT.tolist(), "integer"),
        ("x", repeated(SALARIES), "integer"),
        ("x", repeated(RANDOM.integers(20_000, 90_000, 400)), "integer"),
        ("x", repeated(DEALT // 100 * 100 + 99), "integer"),  # prices in cents
        ("x", repeated([100 * year + month for year in range(2015, 2025) for month in range(1, 13)]), "integer"),
        ("zip_population", repeated(SALARIES), "integer"),
        ("lines_of_code", repeated(SALARIES), "integer"),
        ("income_by_zip", repeated(SALARIES), "integer"),
        ("severity_code", repeated(range(1, 6)), "integer"),
        ("model", repeated(range(1995, 2020)), "integer"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_codes_are_told_from_measurements(name, cells, kind):
    assert column(cells, name).type == kind


def test_a_declared_integer_is_no_code():
    assert column(repeated(DEALT), "zip", type="integer").type == "integer"


def test_a_key_with_many_rare_levels_is_a_category():
    keys = [f"P-{rank}" for rank in RANDOM.zipf(1.2, 6000) % 5000]
    assert len(column(keys).labels) == len(set(keys)) > 1000


def test_free_text_stays_out_though_most_rows_have_a_stock_answer():
    assert column(["fine", "no comment"] * 600 + [f"it broke after {days} days" for days in range(500)]).type == "text"


def test_made_ids_that_differ_only_in_case_stay_apart():
    assert len(column(["5000Gv7qJ", "5000GV7qJ", "Paris", "PARIS"] * 5).labels) == 3


def test_an_ordinal_keeps_the_lower_limit():
    with pytest.raises(InvalidInputError, match="400 different values, and the type 'ordinal' can have 300"):
        column(DEALT.tolist(), type="ordinal")


def test_a_request_does_not_walk_the_levels(monkeypatch):
    sku = column([f"P-{number}" for number in repeated(range(1000))], "sku")
    sku.value("unseen")
    keyed, key_of = [], category_column.key_of
    monkeypatch.setattr(category_column, "key_of", lambda cell: keyed.append(cell) or key_of(cell))
    request = read("SKU,count\np-7,1\n,2\n")
    sent = sku.changed(name="SKU").for_request(request, ())
    values = sent.values(request.columns["SKU"])
    assert sent.texts(values[:1]).to_pylist() == ["P-7"]
    assert len(keyed) < 10


@pytest.mark.parametrize("as_cells", [list, lambda cells: pa.array(cells, TEXT)])
def test_many_cells_of_a_key_read_as_each_does_alone(as_cells):
    sku = column([f"P-{number}" for number in repeated(range(400))]).changed(gap_markers=["P-3", "NA"])
    cells = ["P-1", " p-2", "P-3", "NA", None, "", "Q-9", "P-399"] * 10
    np.testing.assert_array_equal(sku.values(as_cells(cells)), [sku.lenient_value(cell) for cell in cells])


def test_typed_integers_match_the_codes_of_a_text_file():
    zips = column(list(map(str, repeated(DEALT))), "zip")
    assert zips.cells(zips.values(pa.array(DEALT))) == list(map(str, DEALT))


@pytest.mark.slow
def test_a_key_past_the_limit_is_left_out_and_refused_if_declared():
    table = read("sku,count\n" + "".join(f"P-{number},1\n" for number in range(100_001)) * 2)
    typed = type_column(table, "sku")
    assert typed.column.type == "text"
    assert "100,001 different values, and a category can have 100,000" in typed.notices[-1].message
    with pytest.raises(InvalidInputError, match="can have 100,000"):
        type_column(table, "sku", ColumnOptions(type="category"))
