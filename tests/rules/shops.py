"""Seeded tables with rules, and what tests ask of their fills."""

import json

import numpy as np
import pandas as pd

from tests.samples import fill

RULES = [
    "total == price * qty",
    "due == total + fee",
    "start <= end",
    {"if": "member == 'yes'", "then": "tip == 0"},
    "if member == 'no' then tip > 0",
]
COLUMNS = {"years": {"applies_if": "member == 'yes'"}}


def orders(count=300, seed=0):
    random = np.random.default_rng(seed)
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 700, count), "D")
    end, member = start + pd.to_timedelta(random.geometric(0.4, count) - 1, "D"), random.random(count) < 0.5
    table = pd.DataFrame({"price": random.lognormal(3, 0.5, count).round(2), "qty": random.poisson(3, count)})
    table = table.assign(total=(table.price * table.qty).round(2), fee=random.uniform(1, 30, count).round(2))
    return table.assign(
        due=(table.total + table.fee).round(2),
        start=start.strftime("%F"),
        end=end.strftime("%F"),
        member=np.where(member, "yes", "no"),
        tip=~member * random.lognormal(1, 0.4, count).round(2),
        years=np.where(member, random.integers(1, 30, count), np.nan),
    )


def obeys(table):
    is_member = table.member == "yes"
    sums = ((table.total - table.price * table.qty).abs() < 0.006) & (
        (table.due - table.total - table.fee).abs() < 1e-6
    )
    return sums & (table.start <= table.end) & (is_member == (table.tip == 0)) & (is_member == table.years.notna())


def holed(table, share, seed=1):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


def records(table):
    return json.loads(table.to_json(orient="records"))


def completed(model, table, **options):
    """The table with the best fills, and then with each draw."""
    result = fill(model, records(table), **options)
    return pd.concat(map(pd.DataFrame, [result.rows(), *result.draws()]), ignore_index=True)
