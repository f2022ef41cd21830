import io
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from imputo.errors import InvalidInputError
from imputo.imputer import fit
from tests.samples import fill_file, read

TRAINING = b"mass,kind,ok\n" + b"1.5,cat,TRUE\n2.5,cat,TRUE\n3.5,dog,FALSE\n" * 5


def model_of(content):
    return fit(read(content), "mean")


@pytest.fixture(scope="module")
def model():
    return model_of(TRAINING)


def filled(model, content, **options):
    return fill_file(model, content, **options)[0]


def as_parquet(table):
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_csv_comes_back_as_it_was_written(model, encoding):
    sent = 'Pets\r\nmass;kind;ok;ref\r\n1,50;dog;false;007\r\n{};{};{};"é;b"\r\n'
    written = filled(model, sent.format("NA", "", "").encode(encoding))
    assert written == sent.format("2,5", "cat", "TRUE").encode(encoding)


def test_certainty_adds_a_column_for_each_that_can_be_filled(model):
    written = filled(model, b"mass,kind,ok\n1,,TRUE\n", certainty=True)
    table = pd.read_csv(io.BytesIO(written))
    assert list(table.columns[3:]) == ["mass_certainty", "kind_certainty", "ok_certainty"]
    assert 0.5 < table.kind_certainty[0] < 0.8 and table.mass_certainty.isna().all()
    with pytest.raises(InvalidInputError, match="'ok_certainty'"):
        filled(model, b"mass,kind,ok,ok_certainty\n1,,TRUE,1\n", certainty=True)


def test_draws_come_in_the_long_form_of_mice(model):
    written = filled(model, b"mass,kind,ok,note\n1,,TRUE,\n?,dog,TRUE,x\n", draws=2)
    lines = written.decode().splitlines()
    assert lines[:3] == [".imp,.id,mass,kind,ok,note", "0,1,1,NA,TRUE,NA", "0,2,NA,dog,TRUE,x"]
    table = pd.read_csv(io.BytesIO(written))
    assert table[".imp"].tolist() == [0, 0, 1, 1, 2, 2] and table[["mass", "kind"]][2:].notna().all(axis=None)


def test_a_fill_cannot_plant_a_formula():
    planted = model_of(b"n,label\n" + b"1,=1+cmd()\n2,=1+cmd()\n3,safe\n" * 4)
    assert filled(planted, b"n,label\n1,\n") == b"n,label\n1,'=1+cmd()\n"


def test_a_file_without_a_header_is_filled_by_position():
    headless = model_of(b"1.5,a\n2.5,a\n3.5,b\n" * 4)
    assert filled(headless, b"?,b\n") == b"2.5,b\n"


@pytest.mark.parametrize("draws", [0, 2])
def test_parquet_keeps_its_types_and_its_observed_values(draws):
    steps = [*range(20), None]

    def cells(make, kind):
        return pa.array([None if step is None else make(step) for step in steps], kind)

    moment = datetime(2024, 1, 1, tzinfo=UTC)
    sent = pa.table(
        {
            "small": cells(int, pa.int8()),
            "single": cells(lambda step: step / 7, pa.float32()),
            "money": cells(lambda step: Decimal(step) / 4, pa.decimal128(6, 2)),
            "day": cells(lambda step: date(2024, 1, 1 + step), pa.date32()),
            "at": cells(lambda step: moment + timedelta(hours=step), pa.timestamp("ns", "Europe/Paris")),
            "flag": cells(lambda step: step % 3 == 0, pa.bool_()),
            "kind": cells(lambda step: "ab"[step % 2], pa.string()).dictionary_encode(),
            "ref": cells(lambda step: 10**18 + step % 2, pa.int64()),
            "tags": pa.array([[1]] * len(steps)),
        }
    )
    content = as_parquet(sent)
    answer = pq.read_table(io.BytesIO(filled(model_of(content), content, draws=draws)))
    last = answer.select(sent.column_names).slice(draws * len(steps))
    assert last.schema.types == pq.read_schema(io.BytesIO(content)).types
    assert last.slice(0, 20).to_pylist() == sent.slice(0, 20).to_pylist()
    assert None not in last.to_pylist()[20].values()


def test_a_parquet_column_of_nulls_takes_the_type_of_its_fills(model):
    content = as_parquet(pa.table({"mass": [None], "kind": pa.array([None], pa.float64()), "ok": [True]}))
    answer = pq.read_table(io.BytesIO(filled(model, content)))
    assert answer.to_pylist() == [{"mass": 2.5, "kind": "cat", "ok": True}]


def test_a_csv_turned_into_parquet_has_types(model):
    answer = pq.read_table(io.BytesIO(filled(model, b"mass,kind,ok,ref\n1,,FALSE,007\n,dog,,\n", format="parquet")))
    assert answer.to_pydict() == {"mass": [1, 2.5], "kind": ["cat", "dog"], "ok": [False, True], "ref": ["007", None]}
