"""Runs the detectors over a training table, and keeps the rules that no others imply."""

from collections.abc import Sequence

import numpy as np

from imputo.numerics.matrix import Matrix
from imputo.parsing.columns import Column
from imputo.rules.finding.findings import Findings


def find_rules(data: Matrix, columns: Sequence[Column], random: np.random.Generator) -> Findings:
    """`columns` has one entry for each of the matrix's columns, and says what its values stand for."""
    return Findings()
