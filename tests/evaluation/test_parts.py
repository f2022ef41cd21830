import pytest

from imputo.evaluation import EvaluateOptions, evaluate, parts
from imputo.evaluation.bench import Training
from imputo.evaluation.comparison import Comparison
from imputo.io.json.reader import table_from_rows
from imputo.schema.options import ColumnOptions
from tests.samples import garden, garden_model, with_gaps
from tests.structure.tables import visits

ROLES = {"patient": ColumnOptions(role="group"), "visit": ColumnOptions(role="time")}
QUICK = {"method": "auto", "options": {"effort": "fast"}}


def without_times(result):
    return result | {"ranking": [own | {"train_seconds": 0, "fill_seconds": 0} for own in result["ranking"]]}


@pytest.mark.parametrize(
    ("rows", "columns", "options", "trained"),
    [
        (with_gaps(garden(90, seed=2), 0.1), {}, {"rows": 60}, True),
        pytest.param(garden(90), {}, {"target": "height", "methods": [QUICK]}, False, marks=pytest.mark.slow),
        pytest.param(visits(), ROLES, {"methods": []}, False, marks=pytest.mark.slow),
    ],
)
def test_an_evaluation_in_parts_is_the_whole_one(tmp_path, rows, columns, options, trained):
    table, options = table_from_rows(rows), EvaluateOptions(repeats=2, **options)
    model = garden_model("mean") if trained else None
    comparison = Comparison(table, options, Training(columns, None, True, True, "cpu"), model, "model", 5)
    work = parts.cut(comparison, plan := tmp_path / "plan")
    files = [tmp_path / str(number) for number in range(len(work))]
    for (repeat, entry), file in reversed(list(zip(work, files, strict=True))):
        parts.attempt(comparison, plan, repeat, entry, file, lambda _: None)
    whole = evaluate(table, options, columns=columns, model=model, seed=5)
    assert len(work) == 2 * len(whole["ranking"]) > 2
    assert without_times(parts.join(comparison, plan, files)) == without_times(whole)
