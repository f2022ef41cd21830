"""Fills of tables whose rows belong together."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from imputo.artefact.errors import ModelFileError
from imputo.imputer.model import FittedModel
from imputo.imputer.trial import try_out
from tests.samples import QUICK_OPTIONS, fill, train

ROLES = {"store": {"role": "group"}, "week": {"role": "time"}}
pytestmark = pytest.mark.slow


def stores(count=30, weeks=40, seed=0):
    """Sizes span a thousandfold. Sales and visits share their shocks, and so do all stores."""
    random = np.random.default_rng(seed)
    shocks = 0.05 * (random.normal(size=(count, weeks)) + random.normal(size=weeks)).cumsum(1)
    level = random.uniform(4, 11, (count, 1)) + shocks
    own = 0.02 * random.normal(size=(2, count, weeks)).cumsum(2) + random.normal(0, 0.5, (2, count, 1))
    is_open = (random.random((count, weeks)) < 0.06).cumsum(1) % 2
    columns = {"store": np.arange(count).repeat(weeks) + 100, "week": np.tile(np.arange(weeks), count)}
    columns |= {"sales": np.exp(level + own[0]).ravel(), "visits": np.exp(level + own[1]).ravel()}
    columns |= {"late": np.where(is_open, "yes", "no").ravel(), "area": random.normal(900, 99, count).repeat(weeks)}
    return pd.DataFrame(columns)


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def holed(frame, seed=0, share=0.15):
    hidden = (np.random.default_rng(seed).random(frame.shape) < share) & ~frame.columns.isin(list(ROLES))
    return frame.mask(hidden)


@cache
def model():
    return train(records(holed(stores().query("week < 36")).sample(frac=1, random_state=0)), "auto", ROLES)


def widths(result, name):
    return np.array([np.log(row[name][1] / row[name][0]) if name in row else np.nan for row in result.intervals()])


def test_fills_beat_interpolation_and_their_intervals_hold():
    truth = stores(seed=1).assign(store=lambda frame: frame.store + 100)
    sent = holed(truth, seed=1)
    result, gaps = fill(model(), records(sent)), sent.sales.isna()
    lines = sent.groupby("store").sales.transform(lambda own: own.interpolate(limit_direction="both"))
    errors = [np.log(own / truth.sales)[gaps].std() for own in (pd.DataFrame(result.rows()).sales, lines)]
    low, high = np.array([row["sales"] for row in result.intervals() if "sales" in row]).T
    assert errors[0] < 0.6 * errors[1]
    assert 0.82 < ((low <= truth.sales[gaps]) & (truth.sales[gaps] <= high)).mean() < 0.97
    assert (pd.DataFrame(result.rows()).late == truth.late)[sent.late.isna()].mean() > 0.87


def test_intervals_hold_for_a_group_that_is_sent_without_the_others():
    truth = stores(seed=6).assign(store=lambda frame: frame.store + 100)
    sent, inside = truth.copy(), []
    sent.loc[sent.week % 8 >= 5, ["sales", "visits"]] = np.nan
    for _, own in sent.groupby("store"):
        for row, true in zip(fill(model(), records(own)).intervals(), truth.sales[own.index], strict=True):
            inside += [row["sales"][0] <= true <= row["sales"][1]] if row else []
    assert 0.82 < np.mean(inside) < 0.97


def test_the_order_of_the_rows_changes_nothing():
    sent = holed(stores(4, seed=2))
    shuffled = sent.sample(frac=1, random_state=0)
    rows = pd.DataFrame(fill(model(), records(shuffled)).rows(), index=shuffled.index).sort_index()
    pd.testing.assert_frame_equal(rows, pd.DataFrame(fill(model(), records(sent)).rows()), rtol=1e-5)


def test_intervals_widen_into_an_outage_and_for_an_unknown_group():
    sent = stores(1, seed=3).assign(store=999)
    sent.loc[10:26, ["sales", "visits"]] = np.nan
    inside = widths(fill(model(), records(sent)), "sales")
    [unknown] = widths(fill(model(), [{"store": 998, "week": 5, "sales": None}]), "sales")
    assert 1.3 * max(inside[10], inside[26]) < inside[18] < unknown / 4


def test_a_lone_row_gains_from_its_groups_history():
    truth = stores().query("week == 36")
    rows = [fill(model(), [{"store": store, "week": 36}]).rows()[0] for store in truth.store[:12]]
    assert np.median(abs(pd.DataFrame(rows).sales / truth.sales[:12].to_numpy() - 1)) < 0.15
    assert [row["area"] for row in rows] == pytest.approx(truth.area[:12].tolist(), abs=0.01)


def test_a_training_row_that_is_sent_again_does_not_give_its_own_answer():
    rows = records(holed(stores().query("week < 36")).dropna().head(1).assign(sales=None, visits=None))
    assert widths(fill(model(), rows), "sales")[0] > 0.05


def test_a_group_has_one_value_of_a_constant_in_the_fills_and_in_each_draw():
    sent = holed(stores(6, 8, seed=4).assign(store=lambda frame: frame.store + 500), share=0.3)
    sent.loc[sent.store > 602, "area"] = np.nan
    result = fill(model(), records(sent), draws=4)
    tables = [pd.DataFrame(rows).round(2) for rows in (result.rows(), *result.draws())]
    assert all(table.groupby("store").area.nunique().max() == 1 for table in tables)
    assert len({table.area.iloc[-1] for table in tables}) == 5
    certainty = pd.DataFrame(result.certainty()).area
    assert certainty[sent.store <= 602].min() > 0.99 and certainty[sent.store > 602].max() < 0.6


def test_without_looking_ahead_later_rows_change_nothing():
    sent = holed(stores(5, seed=5), share=0.3)
    early = sent[sent.week < 20]
    options = {"look_ahead": False, "draws": 2, "id_column": "id"}
    short, long = (fill(model(), records(own.assign(id=own.index)), **options) for own in (early, sent))
    for first, second in zip([short.rows(), *short.draws()], [long.rows(), *long.draws()], strict=True):
        kept = pd.DataFrame(second).iloc[early.index].reset_index(drop=True)
        pd.testing.assert_frame_equal(pd.DataFrame(first), kept, rtol=1e-5)


def test_a_saved_model_gives_the_same_and_a_damaged_one_is_refused():
    rows, loaded = records(holed(stores(2, 5))), FittedModel.load(model().save())
    try_out(loaded)
    assert list(fill(loaded, rows, draws=2).draws()) == list(fill(model(), rows, draws=2).draws())
    loaded.core.history.keys = loaded.core.history.keys[:-1]
    with pytest.raises(ModelFileError, match="history"):
        FittedModel.load(loaded.save())


def test_a_papers_method_gets_the_same_context():
    truth = stores(12, 20)
    sent = holed(truth)
    result = fill(train(records(sent), "mcd-ae", ROLES), records(sent), raw=True, draws=2)
    assert np.log(pd.DataFrame(result.rows()).sales / truth.sales)[sent.sales.isna()].std() < 0.1


def test_directions_and_censored_cells_follow_their_series():
    random = np.random.default_rng(0)
    truth = pd.DataFrame({"week": range(400), "wind": (12 * random.normal(size=400).cumsum() % 360).round()})
    truth["dust"] = np.exp(0.1 * random.normal(size=400).cumsum()).round(3)
    sent, limit = holed(truth), round(truth.dust.quantile(0.2), 2)
    sent["dust"] = sent.dust.astype(object).mask(sent.dust < limit, f"<{limit}")
    columns = {"week": {"role": "time"}, "wind": {"period": 360}}
    filled = pd.DataFrame(fill(train(records(sent), "auto", columns), records(sent), draws=2).rows())
    errors = (filled.wind - truth.wind + 180) % 360 - 180
    assert errors[sent.wind.isna()].std() < 14
    assert filled.dust[sent.dust.notna()].equals(sent.dust.dropna())


@pytest.mark.parametrize("seed", range(8))
def test_any_small_table_with_gaps_anywhere_trains_and_fills(seed):
    random = np.random.default_rng(seed)
    table = stores(int(random.choice([1, 2, 9, 40])), int(random.choice([4, 5, 12])), seed)
    table = table.assign(week=table.week // random.integers(1, 3), chain=table.store // 3)
    sent = table.mask(random.random(table.shape) < 0.15)
    roles = [ROLES, {"store": ROLES["store"]}, {"week": ROLES["week"]}, {"chain": ROLES["store"]} | ROLES][seed % 4]
    method = list(QUICK_OPTIONS)[seed % 2]
    trained = train(records(sent), method, roles)
    try_out(FittedModel.load(trained.save()))
    for look_ahead in (True, False):
        result = fill(trained, records(sent), draws=2, look_ahead=look_ahead)
        used = [variable.name for variable in trained.schema.variables if variable.fillable]
        assert all(pd.DataFrame(rows)[used].notna().all(axis=None) for rows in (result.rows(), *result.draws()))
