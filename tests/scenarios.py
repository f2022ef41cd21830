"""Samples with a known true value, whose cells are hidden at random given the other columns, and their analyses."""

import numpy as np
import pandas as pd
from scipy.special import expit

from imputo.draws.pooling import Pooled, pool
from imputo.imputer.filling import impute
from imputo.imputer.fitting import fit
from imputo.imputer.options import FillOptions
from imputo.io.json.reader import table_from_rows
from imputo.schema.options import ColumnOptions

ROWS = 300
RATINGS = ["awful", "bad", "poor", "fair", "good", "great", "superb"]


def first_slope(outcome, *terms):
    design = np.column_stack([*terms, np.ones(len(outcome))])
    inverse = np.linalg.inv(design.T @ design)
    slopes = inverse @ design.T @ outcome
    return slopes[0], inverse[0, 0] * np.sum((outcome - design @ slopes) ** 2) / (len(outcome) - len(slopes))


def first_log_odds(outcome, *terms):
    design = np.column_stack([*terms, np.ones(len(outcome))]).astype(float)
    slopes = np.zeros(design.shape[1])
    for _ in range(15):
        chance = expit(design @ slopes)
        inverse = np.linalg.inv(design.T * (chance * (1 - chance)) @ design)
        slopes += inverse @ design.T @ (outcome - chance)
    return slopes[0], inverse[0, 0]


def mean(values):
    return values.mean(), values.var(ddof=1) / len(values)


def hide(random, values, driver):
    """About 40% of the values, more of them where the driver is high."""
    return pd.Series(values).mask(random.random(ROWS) < expit((driver - driver.mean()) / driver.std() - 0.5))


def confounder(random):
    """The confounder of a treatment is missing, depending on the outcome."""
    severity = random.normal(size=ROWS)
    dose = 0.7 * severity + random.normal(size=ROWS)
    outcome = dose - severity + random.normal(size=ROWS)
    table = {"dose": dose, "severity": hide(random, severity, outcome), "outcome": outcome}
    return table, lambda t: first_slope(t.outcome, t.dose, t.severity), 1.0


def odds(random):
    """A predictor of a yes-or-no outcome is missing, and so is the outcome at times."""
    marker, age = random.normal(size=(2, ROWS))
    ill = np.where(random.random(ROWS) < expit(marker + 0.5 * age), "yes", "no")
    table = {"marker": hide(random, marker, age), "age": age, "ill": pd.Series(ill).mask(random.random(ROWS) < 0.15)}
    return table, lambda t: first_log_odds(t.ill == "yes", t.marker, t.age), 1.0


def interaction(random):
    """The effect of one predictor depends on another."""
    left, right = random.normal(size=(2, ROWS))
    outcome = left + right + 0.5 * left * right + random.normal(size=ROWS)
    table = {"left": left, "right": right, "outcome": hide(random, outcome, left)}
    return table, lambda t: first_slope(t.outcome, t.left * t.right, t.left, t.right), 0.5


def costs(random):
    """A skewed amount, missing more often where it is high."""
    risk, other = random.normal(size=(2, ROWS))
    cost = random.gamma(3, np.exp(0.5 * risk) / 3)
    return {"risk": risk, "other": other, "cost": hide(random, cost, risk)}, lambda t: mean(t.cost), np.exp(0.125)


def visits(random):
    """A count with many zeros."""
    risk, other = random.normal(size=(2, ROWS))
    count = random.poisson(np.exp(0.5 * risk))
    return {"risk": risk, "other": other, "visits": hide(random, count, risk)}, lambda t: mean(t.visits), np.exp(0.125)


def rating(random):
    """An ordinal predictor is missing, depending on the outcome."""
    mood, age = random.normal(size=(2, ROWS))
    rank = np.digitize(mood + 0.5 * age, [-1.8, -1, -0.3, 0.4, 1.1, 1.9])
    outcome = 0.5 * rank + 0.5 * age + random.normal(size=ROWS)
    table = {"rating": hide(random, np.array(RATINGS)[rank], outcome), "age": age, "outcome": outcome}
    return table, lambda t: first_slope(t.outcome, t.rating.map(RATINGS.index), t.age), 0.5


def derived(random):
    """The predictor is computed from two columns. It is missing with the weight, and each of the three at times."""
    height, age = random.normal(170, 9, ROWS).round(1), random.normal(size=ROWS)
    weight = (np.exp(random.normal(3.2 + 0.05 * age, 0.15)) * (height / 100) ** 2).round(1)
    bmi = (weight / (height / 100) ** 2).round(2)
    pressure = 0.2 * bmi + 0.5 * age + random.normal(size=ROWS)
    weighed = hide(random, weight, pressure)
    table = pd.DataFrame({"height": height, "weight": weighed, "bmi": np.where(weighed.isna(), np.nan, bmi)})
    table = table.mask(random.random(table.shape) < 0.1).assign(age=age, pressure=pressure)
    return table, lambda t: first_slope(t.pressure, t.bmi, t.age), 0.2


def skipped(random):
    """Only smokers are asked how much they smoke. Some do not say, and some do not say whether they smoke."""
    age = random.normal(size=ROWS)
    smokes = random.random(ROWS) < expit(0.5 + 0.5 * age)
    amount = random.gamma(6, np.exp(0.2 * age) * 2).round(1)
    cough = 0.15 * amount * smokes + 0.5 * age + random.normal(size=ROWS)
    smoker = pd.Series(np.where(smokes, "yes", "no")).mask(random.random(ROWS) < 0.1)
    table = {
        "age": age,
        "smoker": smoker,
        "amount": hide(random, amount, cough - 3 * smokes).where(smokes),
        "cough": cough,
    }

    def analyse(table):
        smokers = table[table.smoker == "yes"]
        return first_slope(smokers.cough, smokers.amount, smokers.age)

    return table, analyse, 0.15


SCENARIOS = {
    scenario.__name__: scenario for scenario in (confounder, odds, interaction, costs, visits, rating, derived, skipped)
}


def pooled_sample(scenario, seed, effort="balanced") -> tuple[Pooled, float]:
    """Also gives the true value."""
    columns, analyse, true = scenario(np.random.default_rng(seed))
    table = table_from_rows(pd.DataFrame(columns).astype(object).to_dict("records"))
    declared = {"rating": ColumnOptions(order=RATINGS)} if "rating" in columns else {}
    model = fit(table, options={"effort": effort}, columns=declared, seed=seed)
    result = impute(model, table, FillOptions(draws=20, seed=seed))
    estimates, variances = np.array([analyse(pd.DataFrame(draw)) for draw in result.draws()]).T
    return pool(estimates.tolist(), variances.tolist(), ROWS - 4), true
