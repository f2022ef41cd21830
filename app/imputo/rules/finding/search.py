"""Runs the detectors over a training table. Each is told what the earlier ones imply, and leaves that out."""

from collections.abc import Sequence

import numpy as np

from imputo.numerics.matrix import Matrix
from imputo.parsing.columns import Column
from imputo.rules.finding.findings import Findings, Product, Skip, Sum
from imputo.rules.finding.identities import find_products, find_sums
from imputo.rules.finding.implied import Implied
from imputo.rules.finding.lookups import find_lookups
from imputo.rules.finding.orders import find_orders
from imputo.rules.finding.ranges import find_ranges
from imputo.rules.finding.sample import Sample
from imputo.rules.finding.skips import find_skips

FEWEST_ROWS = 12


def _without_blanks(data: Matrix, skips: list[Skip]) -> Matrix:
    values = data.values.copy()
    for skip in skips:
        values[np.isin(values[:, skip.target], skip.blank_codes), skip.target] = np.nan
    return Matrix(values, data.schema)


def find_rules(data: Matrix, columns: Sequence[Column], random: np.random.Generator) -> Findings:
    """`columns` has one entry for each of the matrix's columns, and says what its values stand for."""
    if len(columns) < 2 or len(data.values) < FEWEST_ROWS:
        return Findings()
    sample = Sample(data, columns, random)
    skips = find_skips(sample)
    if any(skip.blank_codes for skip in skips):
        sample = Sample(_without_blanks(data, skips), columns, random)
    known, sums = Implied(sample), find_sums(sample)
    products = find_products(sample, sums)
    formulas: list[Sum | Product] = [*sums, *products]
    for formula in formulas:
        known.add_formula(formula)
    lookups = find_lookups(sample, known)
    return Findings(sums, products, find_orders(sample, known), lookups, find_ranges(sample, known, lookups), skips)
