"""The report on a dataset: where its gaps are, and what goes with them."""

import math
from collections import Counter
from typing import Any

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.reports.figures import shaded_strip
from imputo.reports.gaps import Finding, Subject, find_gap_patterns
from imputo.reports.pages import render
from imputo.schema.detection.types import each_typed
from imputo.tables.table import Table

MOST_ROWS = 50_000
MOST_CELLS = 1_000_000
MOST_DRAWN_COLUMNS = 40
MOST_PATTERNS = 12
MOST_STRIPES = 300  # A phone has a pixel for each.


def _shares_along(gaps: Mask) -> Floats:
    rows = math.ceil(len(gaps) / MOST_STRIPES)
    return np.array([gaps[start : start + rows].mean() for start in range(0, len(gaps), rows)])


def _columns_with(subject: Subject, findings: dict[str, list[Finding]]) -> list[str]:
    return [name for name, found in findings.items() if any(one.condition.subject == subject for one in found)]


def _missing_together(findings: dict[str, list[Finding]]) -> list[list[str]]:
    """Gives each column with those that share its gaps. A column that was named already starts no further set."""
    sets: list[list[str]] = []
    for name in _columns_with("gaps", findings):
        if not any(name in earlier for earlier in sets):
            others = [str(one.condition.column) for one in findings[name] if one.condition.subject == "gaps"]
            sets.append([name, *others])
    return sets


def dataset_report(table: Table, record: dict[str, Any]) -> str:
    """`record` is the dataset as the API shows it. Its counts are exact, and the rest comes from a sample."""
    sample = table.sample(min(MOST_ROWS, MOST_CELLS // len(record["columns"])), seed=0)
    typed = list(each_typed(sample, {}))
    gaps = np.column_stack([np.isnan(column.values) for column in typed])
    gapped = np.flatnonzero(gaps.any(0))
    drawn = np.sort(gapped[np.argsort(-gaps[:, gapped].sum(0), kind="stable")][:MOST_DRAWN_COLUMNS])
    counts = Counter(map(bytes, gaps[:, drawn].copy("C")))
    common = counts.most_common(MOST_PATTERNS)
    findings = find_gap_patterns(typed)
    return render(
        "dataset",
        dataset=record,
        sampled=sample.row_count,
        complete=float(np.mean(~gaps.any(1))),
        strips={typed[index].column.name: shaded_strip(_shares_along(gaps[:, index])) for index in drawn},
        undrawn=len(gapped) - len(drawn),
        patterns=[pattern for pattern, _ in common],
        pattern_shares=[rows / len(gaps) for _, rows in common],
        pattern_count=len(counts),
        findings=findings,
        following_values=_columns_with("values", findings),
        following_place=_columns_with("place", findings),
        together=_missing_together(findings),
    )
