import numpy as np
import pandas as pd
import pytest

from imputo.calibration.gap_patterns import run_lengths
from imputo.errors import InvalidInputError
from imputo.evaluation import EvaluateOptions, Evaluation
from imputo.evaluation.baselines import baseline_fills
from imputo.evaluation.bench import Training, prepare
from imputo.evaluation.stretches import StretchHider
from imputo.io.json.reader import table_from_rows
from imputo.numerics.layout import Layout
from imputo.reports.evaluation import evaluation_report
from imputo.schema.circle import Circle
from imputo.schema.variables import Variable
from tests.evaluation.test_comparison import columns_of, compare
from tests.samples import garden, train

ROLES = {"sensor": {"role": "group"}, "day": {"role": "time"}}


def readings(sensors, days, seed=0):
    """Each sensor has its own height, and a level that wanders from it. The rows come in no order."""
    random = np.random.default_rng(seed)
    levels = random.normal(0, 10, (sensors, 1)) + random.normal(size=(sensors, days)).cumsum(1)
    rows = [
        {"sensor": f"s{sensor}", "day": day, "level": float(level), "noise": float(random.normal())}
        for (sensor, day), level in np.ndenumerate(levels)
    ]
    return random.permutation(rows).tolist()


def with_outages(rows):
    return [row | {"level": None} if (row["day"] + 3 * int(row["sensor"][1:])) % 30 < 4 else row for row in rows]


def panel(series, length):
    """Gives a layout whose rows are shuffled, and each one's place in a grid of series and times."""
    places = np.random.default_rng(0).permutation(series * length)
    return Layout((1 + places // length).astype(np.uint64)[:, None], (places % length).astype(float)), places


def hide(gaps, mechanism="patterns", share=0.2, seed=0):
    """`gaps` and both masks are [series, times, columns]."""
    (layout, places), random, scorable = (
        panel(*gaps.shape[:2]),
        np.random.default_rng(seed),
        np.ones(gaps.shape[2], bool),
    )
    shuffled = gaps.reshape(len(places), -1)[places]
    hider = StretchHider(layout, ~shuffled, shuffled)
    if mechanism == "patterns":
        masks = hider.hide_like_own(scorable, share, random)
    else:
        masks = [hider.hide(mechanism, scorable, share, random)] * 2
    hidden, scored = (mask[places.argsort()].reshape(gaps.shape) for mask in masks)
    assert not (hidden & gaps).any() and not (scored & ~hidden).any()
    return hidden, scored


def lengths(cells):
    return set(run_lengths(np.pad(cells, ((0, 0), (0, 1))).ravel()).tolist())


def test_hidden_cells_lie_as_the_tables_own_gaps_do():
    gaps = np.zeros((100, 30, 4), bool)
    gaps[:10, 5:11, 0] = gaps[10:20, -8:, 1] = gaps[20:30, :, 2] = gaps[30:60, 7, 3] = True
    hidden, _ = hide(gaps)
    runs, ends, groups, single = np.moveaxis(hidden, 2, 0)
    assert runs.sum() == pytest.approx(0.2 * (~gaps[..., 0]).sum(), rel=0.05) and not runs[:, [0, -1]].any()
    assert np.median(run_lengths(runs.ravel())) == max(lengths(runs)) == 6
    empty_ends = ends | gaps[..., 1]
    assert ends.any() and (np.sort(empty_ends, 1) == empty_ends).all()
    assert set(groups.sum(1)) == {0, 30} and lengths(single | gaps[..., 3]) == {1}


def test_columns_that_fail_together_are_hidden_together_and_no_more_than_asked():
    gaps = np.zeros((100, 30, 3), bool)
    gaps[:20, 10:15] = True
    hidden, scored = hide(gaps)
    assert (hidden == hidden[..., :1]).all() and (scored.sum((0, 1)) / (~gaps).sum((0, 1))) == pytest.approx(
        0.2, abs=0.01
    )


def test_a_series_whose_end_is_missing_loses_the_end_of_what_it_has():
    gaps = (np.arange(100) >= 90)[None, :, None]
    assert np.flatnonzero(hide(gaps)[0]).tolist() == list(range(80, 90))


def test_users_can_name_runs_ends_and_groups():
    runs, ends, groups = (hide(np.zeros((50, 24, 1), bool), name)[0][..., 0] for name in ("runs", "ends", "groups"))
    assert [mask.mean() for mask in (runs, ends, groups)] == pytest.approx([0.2] * 3, abs=0.02)
    assert not runs[:, [0, -1]].any() and np.median(run_lengths(runs.ravel())) > 2
    assert (np.sort(ends, 1) == ends).all() and not ends.all(1).any() and set(groups.sum(1)) == {0, 24}


@pytest.mark.parametrize("seed", range(20))
def test_every_column_is_scored_and_keeps_enough_to_learn_from(seed):
    random = np.random.default_rng(seed)
    series = random.choice([1, 2, 5, 20, 40])
    gaps = (random.random((40, 4)) < random.random(4) ** 2 - 0.1) & (np.arange(40) >= 10)[:, None]
    gaps[-1, 0] = True
    gaps = gaps.reshape(series, -1, 4)
    hidden, scored = hide(gaps, share=random.choice([0.01, 0.2, 0.9]), seed=seed)
    assert scored.any((0, 1)).all() and (~gaps & ~hidden).sum((0, 1)).min() >= 5


def test_the_baselines_are_what_pandas_fills():
    (layout, _), random = panel(8, 12), np.random.default_rng(0)
    values = np.where(random.random(96) < 0.3, np.nan, random.normal(size=96))
    column = pd.Series(values).iloc[layout.order].groupby(layout.series[layout.order])
    for name, expected in (
        ("interpolation", column.transform(lambda own: own.interpolate(limit_direction="both"))),
        ("group-mean", column.transform(lambda own: own.fillna(own.mean()))),
    ):
        assert baseline_fills(name, values, Variable("x", "number"), layout) == pytest.approx(
            expected.sort_index(), abs=1e-6
        )


def test_interpolation_takes_the_short_way_round_a_circle():
    variable, layout = (
        Variable("wind", "number", circle=Circle(360, 0, False)),
        Layout(np.ones((3, 0), np.uint64), np.arange(3.0)),
    )
    assert baseline_fills("interpolation", np.array([350, np.nan, 20]), variable, layout)[1] == pytest.approx(5)


@pytest.mark.slow
def test_a_found_structure_brings_its_baselines_and_is_sampled_whole():
    found = compare(
        with_outages(readings(60, 30)), rows=900, methods=[{"method": "auto", "options": {"effort": "fast"}}]
    )
    assert found["structure"] == {"groups": ["sensor"], "time": "day"} and found["unscored_columns"] == [
        "sensor",
        "day",
    ]
    errors = {entry["method"]: columns_of(entry)["level"]["error"] for entry in found["ranking"]}
    # A walk that is known on both sides of four steps strays by about 1, against a deviation of about 10.
    assert max(errors["auto"], errors["interpolation"]) < 0.15 < errors["group-mean"] < 0.4 < 0.8 < errors["mean"]
    baselines = [entry for entry in found["ranking"] if entry["is_baseline"]]
    assert len(baselines) == 3 and (baselines[0]["label"], baselines[0]["relative_error"]) == (found["baseline"], 1)
    assert "interpolation" in evaluation_report(Evaluation.model_validate(found), "readings")
    assert compare(readings(60, 30), fitting={"find_structure": False})["structure"] is None


@pytest.mark.slow
def test_a_models_training_rows_keep_its_new_rows_company_and_are_not_scored():
    rows = readings(10, 60)
    model = train([row for row in rows if row["day"] < 50], "auto", ROLES)
    bench = prepare(table_from_rows(rows), EvaluateOptions(rows=100), Training({}, None, True, True, "cpu"), model, 0)
    days = np.array(bench.table.cells("day"))
    assert set(days[bench.tested_rows]) == set(range(50, 60)) and set(days) == set(range(40, 60))
    found = compare(rows, model, mechanism="ends")
    assert (found["training_rows"], found["row_count"]) == (500, 100)
    assert next(columns_of(own)["level"]["error"] for own in found["ranking"] if own["is_model"]) < 0.4
    without_time = compare(
        [{name: row[name] for name in ("sensor", "level", "noise")} for row in readings(10, 20, 1)], model
    )
    assert without_time["structure"] == {"groups": ["sensor"], "time": None}


@pytest.mark.parametrize(("mechanism", "role"), [("runs", "time"), ("ends", "time"), ("groups", "group")])
def test_a_mechanism_that_needs_a_structure_says_so(mechanism, role):
    with pytest.raises(InvalidInputError, match=f"the role '{role}'"):
        compare(garden(30), mechanism=mechanism)
