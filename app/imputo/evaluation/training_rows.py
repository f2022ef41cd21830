"""Keeps a model from being scored on the rows that it learned from."""

import numpy as np

from imputo.array_types import Indices, Mask
from imputo.errors import InvalidInputError, Notice
from imputo.imputer.fingerprints import fingerprints
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.request import Request, read_columns
from imputo.numerics.matrix import observed
from imputo.tables.table import Table, match_names

FEWEST_NEW_ROWS = 20
FEWEST_TO_TELL = 20
COMPARED_CELLS = 5_000_000
MOST_CHANCE, LEAST_EXCESS = 0.5, 0.3


def _counts(ordered: np.ndarray, found: np.ndarray) -> Indices:
    return np.searchsorted(ordered, found, "right") - np.searchsorted(ordered, found)


def _are_training_rows(found: np.ndarray, rare: np.ndarray, common: np.ndarray) -> Mask:
    """New data repeats a common row by chance, and leaving all such rows out would leave only odd ones to score.

    So the rare rows show how much of the training table is here, and as much of the common ones goes.
    """
    order = found.argsort(kind="stable")
    if len(rare) >= FEWEST_TO_TELL:
        overlap = float(np.isin(rare, found).mean())
    else:
        overlap = float((_counts(found[order], common) >= _counts(common, common)).all())
    earlier_copies = (np.arange(len(found)) - np.searchsorted(found[order], found[order]))[order.argsort()]
    dither = found / 2**32  # A fingerprint is as good as a random number, and rounds the counts without bias.
    return np.isin(found, rare) | (earlier_copies < np.floor(overlap * _counts(common, found) + dither))


def _shares_training_values(model: FittedModel, table: Table) -> bool:
    """Looks for the values that the model kept for its report, in each column whose values seldom repeat by chance."""
    reads, verdicts = read_columns(model, table.sample(COMPARED_CELLS // len(table.columns), 0)), []
    for position, evidence in zip(model.schema.used_positions, model.evidence.columns, strict=True):
        values = observed(reads[position].values)
        if reads[position].variable.kind == "number" and min(len(values), len(evidence.observed)) >= FEWEST_TO_TELL:
            # By Good and Turing's rule, a new value is among these as often as one of them has a twin.
            chance = 1 - np.mean(_counts(np.sort(values), values) == 1)
            if chance < MOST_CHANCE:
                verdicts.append(np.isin(evidence.observed, values).mean() > chance + LEAST_EXCESS)
    return len(verdicts) >= 2 and all(verdicts)


def new_rows(model: FittedModel, table: Table) -> Indices | None:
    """Gives the rows that the model did not learn from, or None where they cannot be told apart."""
    request, rare, common = Request(model, table, FillOptions()), model.evidence.rare_rows, model.evidence.common_rows
    names = [variable.name for variable in model.schema.used.variables]
    if rare is None or common is None or len(match_names(names, table.columns)) < len(names):
        if _shares_training_values(model, table):
            remedy = "train the model again" if rare is None else "send all of the model's columns"
            raise InvalidInputError(
                "The dataset holds many of the model's training values, so its score would flatter it. Send only new "
                f"rows, or {remedy}, so that its training rows can be left out."
            )
        return None
    used = model.schema.used_positions
    found = np.concatenate([fingerprints(request.read(chunk).values[:, used]) for chunk in table.chunks()])
    rows = np.flatnonzero(~_are_training_rows(found, rare, common))
    if len(rows) < min(FEWEST_NEW_ROWS, len(found)):
        raise InvalidInputError(
            f"The model learned from {len(found) - len(rows):,} of these {len(found):,} rows, so its score would "
            f"flatter it. Send at least {FEWEST_NEW_ROWS} new rows, or leave out model to train afresh."
        )
    return rows


def training_rows_notice(left_out: int | None) -> Notice:
    if left_out is None:
        message = "The model's training rows cannot be recognised in this dataset. If any are in it, they flatter it."
        return Notice("training_rows_unknown", None, message)
    return Notice("training_rows", None, f"The model learned from {left_out:,} of the rows, so those were not scored.")
