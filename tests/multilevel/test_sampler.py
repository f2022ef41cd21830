import copy

import numpy as np
import pandas as pd
import pytest

from imputo.artefact import dump, load
from imputo.multilevel.sampler import MultilevelSampler
from tests.multilevel.sampling import Related
from tests.multilevel.scenarios import SCENARIOS, pooled_sample, serial, visits

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LITTLE_WORK = 0


def clinic(random, units=40, count=5):
    unit, time = visits(units, count)
    level, size = random.normal(size=units)[unit], len(unit)
    return pd.DataFrame(
        {
            "site": unit // 4,
            "unit": unit,
            "time": time * 1.0,
            "arm": np.array(["placebo", "low", "high"])[unit % 3],
            "beds": random.normal(200, 30, units)[unit // 4],
            "score": level + 0.3 * time + random.normal(0, 0.4, size),
            "cost": np.exp(level + random.normal(0, 0.3, size)) * (random.random(size) < 0.7),
            "ill": level + random.normal(size=size) > 0,
        }
    )


def holed(frame, random, share=0.25):
    return frame.assign(**{name: frame[name].mask(random.random(len(frame)) < share) for name in frame.columns[3:]})


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    frame = holed(clinic(random), random)
    frame.loc[frame.unit < 6, ["arm", "score"]] = np.nan
    frame.loc[frame.site == 2, "beds"] = np.nan
    related = Related(frame, ["site", "unit"], "time")
    sampler, first = related.fit(work=LITTLE_WORK), related.first_draws(6)
    return related, sampler, first, related.refined(sampler, first)


def test_only_gaps_change_and_take_values_of_their_kind(fitted):
    related, _, _, tables = fitted
    seen = ~np.isnan(related.data.values)
    assert (tables[:, seen] == related.data.values[seen]).all()
    assert set(tables[..., 1].flat) == {0, 1, 2} and set(tables[..., 5].flat) == {0, 1}
    costs = tables[:, ~seen[:, 4], 4]
    assert costs.min() == 0 and 0.15 < (costs == 0).mean() < 0.45


def test_a_group_level_value_is_drawn_once_for_its_group(fitted):
    tables = fitted[3]
    arms, beds = tables[..., 1].reshape(6, 40, 5), tables[..., 2].reshape(6, 10, 20)
    assert not np.ptp(arms, axis=2).any() and not np.ptp(beds, axis=2).any()
    assert np.ptp(arms[:, :6], axis=0).any() and len(set(beds[:, 2, 0])) == 6


def test_a_group_without_any_value_gets_a_level_of_its_own(fitted):
    scores = fitted[3][:, :30, 3].reshape(6, 6, 5) - 0.3 * np.arange(5)
    assert 0.25 < scores.std(2, ddof=1).mean() < 0.65


def test_a_groups_draws_depend_on_neither_other_groups_nor_the_order_nor_the_count(fitted):
    related, sampler, first, tables = fitted
    site = np.flatnonzero(related.frame.site == 3)[::-1]
    assert related.refined(sampler, first[:2], rows=site) == pytest.approx(tables[:2, site])
    assert related.refined(sampler, first[:2], seed=1, rows=site) != pytest.approx(tables[:2, site])


def test_a_stored_sampler_gives_the_same_draws(fitted):
    related, sampler, first, tables = fitted
    loaded = load(dump(sampler), MultilevelSampler)
    loaded.check(related.data.schema.levels, depth=2)
    assert np.array_equal(related.refined(loaded, first), tables)


def model_of(sampler, column):
    return next(model for model in sampler.columns if model.column == column)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda sampler: sampler.constant_in.pop(),
        lambda sampler: sampler.columns.append(sampler.columns[0]),
        lambda sampler: setattr(sampler.bases[1], "indicators", 10**9),
        lambda sampler: setattr(sampler.calendar, "step", 0.0),
        lambda sampler: setattr(model_of(sampler, 1), "splits", np.array([7.0])),
        lambda sampler: setattr(model_of(sampler, 5).regressions[0], "growth", 2.0),
        lambda sampler: setattr(model_of(sampler, 3).regressions[0], "variances", np.zeros((1, 8))),
        lambda sampler: setattr(model_of(sampler, 3).predictors, "slopes", np.ones(1000, int)),
    ],
)
def test_a_spoilt_sampler_is_refused(fitted, spoil):
    sampler = copy.deepcopy(fitted[1])
    spoil(sampler)
    with pytest.raises(ValueError, match=r"its sampler|it draws"):
        sampler.check(fitted[0].data.schema.levels, depth=2)


def test_rows_of_unknown_groups_at_odd_times_get_plausible_draws(fitted):
    related, sampler, first, _ = fitted
    odd = copy.deepcopy(related)
    odd.layout.keys[::3, 0] = odd.layout.keys[::4, 1] = 0
    odd.layout.times[:] = np.resize([2, 2, np.nan, 2 + 1e-9, 40, -3, np.nan], 200)
    for rows in (slice(None), [0]):
        assert abs(odd.refined(sampler, first, rows=rows)[..., 3]).max() < 15


@pytest.mark.slow
def test_collinear_series_are_bridged_smoothly_from_a_rough_start():
    random = np.random.default_rng(0)
    price = np.exp(random.normal(0, 0.02, 400).cumsum())
    frame = pd.DataFrame({"time": np.arange(400), "bid": price, "ask": price * random.normal(1.01, 0.001, 400)})
    frame.loc[200:259, ["bid", "ask"]] = np.nan
    for table in Related(frame, time="time").draws(5, work=LITTLE_WORK):
        assert 0.013 < np.log(table.bid[199:261]).diff().std() < 0.03
        assert (table.ask / table.bid).between(0.99, 1.03).all()


def test_a_later_and_wilder_period_gets_draws_that_follow_it():
    random, time = np.random.default_rng(0), np.arange(600)
    level = 100 + random.normal(np.where(time < 300, 0, 1), np.where(time < 300, 1, 5)).cumsum()
    later = Related(pd.DataFrame({"time": time, "level": np.where(time % 5 == 2, np.nan, level)})[300:], time="time")
    sampler = Related(pd.DataFrame({"time": time, "level": level})[:300], time="time").fit(work=LITTLE_WORK)
    drawn = later.refined(sampler, later.first_draws(10))[:, 2::5, 1]
    error = (drawn.mean(0) - level[302::5]).std()
    assert error < 5 and 0.6 < drawn.std(0).mean() / error < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_any_small_or_odd_table_gets_finite_draws(seed):
    random = np.random.default_rng(seed)
    frame = clinic(random, units=random.choice([1, 2, 5, 30]), count=random.choice([1, 2, 12]))
    frame = frame.assign(same=1.0, copy=frame.score * 2, count=random.poisson(1, len(frame)))
    frame.time = [frame.time, frame.time // 3, frame.time * random.random(len(frame)) * 1e9, frame.unit * 1.0][seed % 4]
    gappy = holed(frame, random, random.choice([0.05, 0.7])).astype({"ill": object})
    gappy[["unit", "time"]] = gappy[["unit", "time"]].mask(random.random((len(frame), 2)) < 0.1)
    gappy.iloc[0] = frame.iloc[0]
    groups, time = [(["site", "unit"], "time"), (["unit"], None), ([], "time")][seed % 3]
    related = Related(gappy, groups, time)
    sampler = related.fit(work=LITTLE_WORK)
    sampler.check(related.data.schema.levels, len(groups))
    assert np.isfinite(related.refined(sampler, related.first_draws(3))).all()


@pytest.mark.slow
def test_a_long_series_keeps_its_season_and_its_persistence_through_outages():
    random, hour = np.random.default_rng(0), np.arange(20_000)
    season, gaps = 2 * np.sin(2 * np.pi * hour / 24), np.repeat(random.random(200) < 0.3, 100)
    frame = pd.DataFrame({"hour": hour, "load": np.where(gaps, np.nan, season + serial(random, len(hour), 0.9))})
    for table in Related(frame, time="hour", cycles=(24.0, 168.0)).draws(2, work=LITTLE_WORK):
        rest = (table.load - season)[gaps]
        assert rest.std() == pytest.approx(1, abs=0.2) and rest.autocorr() == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_pooled_estimates_stay_near_those_of_the_tables_without_gaps(name):
    pooled, whole, _ = zip(*(pooled_sample(SCENARIOS[name], seed) for seed in range(8)), strict=True)
    scores = np.array([(own.estimate - full) / own.standard_error for own, full in zip(pooled, whole, strict=True)])
    assert abs(scores.mean()) < 0.7 and abs(scores).max() < 2.5
