"""The quick reader of short bodies gives the general reader's table, or its error, or leaves the body to it."""

import io

import pytest

from imputo.errors import ImputoError
from imputo.io.reading import read_file, read_short_json
from imputo.tables.read_options import DETECT, ReadOptions


@pytest.mark.parametrize("options", [DETECT, ReadOptions(format="json", day_first=True, gap_markers=["?"])])
@pytest.mark.parametrize(
    "body",
    [
        '{"model": "m", "rows": []}',
        ' {"rows": [{"a": 1, "b": NaN}, {"c": [true], "a": null}, {}], "level": 0.5}\n',
        '{"rows": [{"größe": "1,5", "b": "1.234"}]}',
        '{"rows": [{"a": "1,234"}], "decimal": ",", "gap_markers": [-9], "day_first": false}',
    ],
)
def test_a_faultless_body_gives_the_same_table(body, options):
    assert read_short_json(body.encode(), options) == read_file(io.BytesIO(body.encode()), options, is_request=True)


@pytest.mark.parametrize("rows", ["[1]", '[{"a": 1, "a": 2}]', '[{"a": 1e999}]', '[{"a": "\\ud800"}]'])
def test_a_bad_row_gets_the_same_error(rows):
    body = b'{"rows": %b}' % rows.encode()
    with pytest.raises(ImputoError) as quick:
        read_short_json(body, DETECT)
    with pytest.raises(ImputoError) as general:
        read_file(io.BytesIO(body))
    assert str(quick.value) == str(general.value)


@pytest.mark.parametrize(
    "body",
    [b"", b"a,b\n1,2\n", b'[{"a": 1}]', b'{"a": 1}', b'{"rows": []} x', b'{"rows": [{"\xe4": 1}]}', b"[" * 4000],
)
def test_any_other_body_is_left_to_the_general_reader(body):
    assert read_short_json(body, DETECT) is None
