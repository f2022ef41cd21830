"""Samples of related rows with a known true value, whose cells are hidden at random given others, and their analyses.

Each scenario gives a frame without gaps, the cells to hide, an analysis and the true value. Columns named `site` and
`unit` are the groups, and `time` is the time.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from imputo.draws.pooling import pool
from tests.multilevel.sampling import Related


def clustered_slope(clusters, outcome, *terms):
    """The first term's slope by least squares, its variance by the cluster sandwich, and the degrees of freedom."""
    design, codes = np.column_stack([*terms, np.ones(len(outcome))]).astype(float), pd.factorize(clusters)[0]
    influence = np.linalg.pinv(design)
    slopes = influence @ np.asarray(outcome, float)
    scores = np.bincount(codes, influence[0] * (outcome - design @ slopes))
    return slopes[0], scores @ scores * len(scores) / (len(scores) - 2), len(scores) - 2


def mean_of(values):
    return values.mean(), values.var(ddof=1) / len(values), len(values) - 1


def within(table, name):
    return table[name] - table.groupby("unit")[name].transform("mean")


def visits(units, count):
    return np.repeat(np.arange(units), count), np.tile(np.arange(count), units)


def likelier_where_high(random, driver):
    """About 40% of the cells."""
    return random.random(len(driver)) < expit((driver - driver.mean()) / driver.std() - 0.5)


def serial(random, shape, correlation):
    """AR(1) along the last axis, with a variance of 1."""
    shocks = random.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks).reshape(-1)


def trial(random):
    """A treatment changes the slope over time, and those who do badly drop out."""
    unit, time = visits(100, 6)
    level, slope, arm = random.normal(size=100), random.normal(0, 0.3, 100), np.arange(100) % 2
    y = level[unit] + (slope + 0.5 * arm)[unit] * time + 0.6 * serial(random, (100, 6), 0.5)
    leaves = random.random((100, 6)) < expit(0.7 * y.reshape(100, 6) - 2.7)
    gone = (leaves.cumsum(1) > leaves).reshape(-1)
    table = {"unit": unit, "time": time, "arm": arm[unit], "y": y}
    return table, {"y": gone}, lambda t: clustered_slope(t.unit, t.y, t.arm * t.time, t.arm, t.time), 0.5


def context(random):
    """Groups of 2 to 20 rows, in which a predictor and the outcome both have gaps. Its effect between them differs."""
    unit = np.repeat(np.arange(60), random.integers(2, 21, 60))
    usual, (change, other, noise) = random.normal(size=60)[unit], random.normal(size=(3, len(unit)))
    y = change - 0.5 * usual + 0.5 * other + random.normal(0, 0.6, 60)[unit] + noise
    table = {"unit": unit, "x": usual + change, "other": other, "y": y}
    gaps = {"x": likelier_where_high(random, other), "y": random.random(len(y)) < 0.2}
    return table, gaps, lambda t: clustered_slope(t.unit, within(t, "y"), within(t, "x"), within(t, "other")), 1.0


def recovery(random):
    """A yes-or-no outcome of a treatment that was given to whole groups."""
    unit, _ = visits(60, 10)
    x, arm = random.normal(size=600), unit % 2
    latent = -0.5 + arm + random.normal(size=60)[unit] + 0.7 * x + random.normal(size=600)
    table, true = {"unit": unit, "arm": arm, "x": x, "y": latent > 0}, 2 * ndtr(0.5 / np.sqrt(2.49)) - 1
    return table, {"y": likelier_where_high(random, x)}, lambda t: clustered_slope(t.unit, t.y * 1.0, t.arm), true


def remission(random):
    """A yes-or-no state that differs much between patients, who drop out after a visit without it."""
    unit, time = visits(120, 5)
    state = -0.8 + 0.5 * time + random.normal(0, 1.5, 120)[unit] + random.normal(size=600) > 0
    leaves = random.random((120, 5)) < np.where(state, 0.05, 0.3).reshape(120, 5)
    gaps, true = {"y": (leaves.cumsum(1) > leaves).reshape(-1)}, ndtr(1.2 / np.sqrt(3.25))
    return {"unit": unit, "time": time, "y": state}, gaps, lambda t: mean_of(t.y[t.time == 4].astype(float)), true


def group_covariate(random):
    """A group-level predictor is missing for whole groups, more often where their outcomes are high."""
    unit, _ = visits(80, 6)
    size, (x, noise) = random.normal(size=80), random.normal(size=(2, 480))
    y = (size + random.normal(0, 0.7, 80))[unit] + 0.5 * x + noise
    gaps = {"size": likelier_where_high(random, y.reshape(80, 6).mean(1))[unit]}
    table = {"unit": unit, "size": size[unit], "x": x, "y": y}
    return table, gaps, lambda t: clustered_slope(t.unit, t.y, t["size"], t.x), 1.0


def random_slopes(random):
    """Each group has its own slope on a predictor, and the analysis asks how much those slopes vary."""
    unit, _ = visits(80, 12)
    x, noise = random.normal(size=(2, 960))
    y = random.normal(size=80)[unit] + random.normal(1, 0.7, 80)[unit] * x + 0.7 * noise

    def slope_variance(table):
        x, y = (within(table, name).to_numpy().reshape(80, 12) for name in "xy")
        slopes = (x * y).sum(1) / (x * x).sum(1)
        errors = np.square(y - slopes[:, None] * x).sum(1) / 10 / (x * x).sum(1)
        return mean_of(np.square(slopes - slopes.mean()) * 80 / 79 - errors)

    return {"unit": unit, "x": x, "y": y}, {"y": likelier_where_high(random, x)}, slope_variance, 0.49


def sloped_predictor(random):
    """The predictor with a random slope has the gaps."""
    unit, _ = visits(60, 10)
    x = random.normal(0, 0.7, 60)[unit] + random.normal(size=600)
    y = random.normal(size=60)[unit] + random.normal(1, 0.4, 60)[unit] * x + random.normal(0, 0.8, 600)
    gaps = {"x": random.random(600) < 0.35}
    return {"unit": unit, "x": x, "y": y}, gaps, lambda t: clustered_slope(t.unit, within(t, "y"), within(t, "x")), 1.0


def persistence(random):
    """One AR(1) series with outages, and the analysis of its correlation from one step to the next."""
    y, time = serial(random, 600, 0.8), np.arange(600)
    gaps = {"y": np.repeat(random.random(120) < 0.25, 5) | (random.random(600) < 0.1)}
    table = {"time": time, "x": random.normal(size=600), "y": y}
    return table, gaps, lambda t: clustered_slope(time[1:] // 10, t.y.to_numpy()[1:], t.y.to_numpy()[:-1]), 0.8


def serial_predictor(random):
    """The outcome's errors are serially correlated, and its predictor, which is less so, has the gaps."""
    unit, time = visits(40, 15)
    x = serial(random, (40, 15), 0.3)
    y = x + random.normal(size=40)[unit] + serial(random, (40, 15), 0.8)
    table, gaps = {"unit": unit, "time": time, "x": x, "y": y}, {"x": random.random(600) < 0.35}
    return table, gaps, lambda t: clustered_slope(t.unit, within(t, "y"), within(t, "x")), 1.0


def costs(random):
    """A skewed amount, whose level differs between groups by a factor."""
    unit, _ = visits(100, 6)
    risk = random.normal(size=600)
    cost = random.gamma(3, np.exp(0.5 * risk + random.normal(0, 0.5, 100)[unit]) / 3)
    table, gaps = {"unit": unit, "risk": risk, "cost": cost}, {"cost": likelier_where_high(random, risk)}
    return table, gaps, lambda t: mean_of(t.groupby("unit").cost.mean()), np.exp(0.25)


def counts(random):
    """A count with many zeros."""
    unit, _ = visits(100, 6)
    risk = random.normal(size=600)
    count = random.poisson(np.exp(0.4 * risk + random.normal(0, 0.5, 100)[unit] - 0.3))
    table, gaps = {"unit": unit, "risk": risk, "count": count}, {"count": likelier_where_high(random, risk)}
    return table, gaps, lambda t: mean_of(t.groupby("unit")["count"].mean()), np.exp(0.205 - 0.3)


def three_levels(random):
    """Whole sites are treated. Their units lose single outcomes, and some lose all."""
    unit, _ = visits(160, 4)
    site, x = unit // 4, random.normal(size=640)
    y = site % 2 + random.normal(0, 0.7, 40)[site] + random.normal(0, 0.7, 160)[unit] + x + random.normal(size=640)
    gaps = {"y": likelier_where_high(random, x) | (random.random(160) < 0.25)[unit]}
    table = {"site": site, "unit": unit, "arm": site % 2, "x": x, "y": y}
    return table, gaps, lambda t: clustered_slope(t.site, t.y, t.arm, t.x), 1.0


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        *(trial, context, recovery, remission, group_covariate, random_slopes, sloped_predictor),
        *(persistence, serial_predictor, costs, counts, three_levels),
    )
}


def pooled_sample(scenario, seed):
    """Also gives the estimate from the table without gaps, and the true value."""
    columns, gaps, analyse, true = scenario(np.random.default_rng(seed))
    whole = pd.DataFrame(columns)
    holed = whole.assign(**{name: whole[name].mask(own) for name, own in gaps.items()})
    related = Related(holed, [name for name in ("site", "unit") if name in whole], "time" if "time" in whole else None)
    estimates, variances, df = np.array([analyse(table) for table in related.draws(seed=seed)]).T
    return pool(estimates.tolist(), variances.tolist(), df[0]), analyse(whole)[0], true
