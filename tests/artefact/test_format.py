"""The model format changes only on purpose, and the models of every release still fill as they did."""

import json
import pickle
import sqlite3
import sys
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import pytest

from imputo import artefact
from imputo.artefact.tree import Record, flatten, rewritten
from imputo.calibration import domain, error_network_fitting
from imputo.draws import chained, terms
from imputo.imputer.fitting import fit
from imputo.imputer.model import FittedModel
from imputo.io.json.reader import table_from_rows
from imputo.methods.auto import kernel, network, trees
from imputo.numerics import twins
from imputo.stored import STORED_TYPES
from tests.samples import fill, garden, garden_model

DATA = Path(__file__).parent.parent / "data"
ORCHARD = DATA / "store-format-1-orchard"
# The next release's fixture must hold these.
UNRELEASED_TAGS = {
    "averaged-regression",
    "circle",
    "duration",
    "formula",
    "key",
    "lookup",
    "mean-encoding",
    "mode-encoding",
    "rulebook",
    "skip",
    "switch",
    "track-record",
    "structure",
    "constant",
    "cumulative-logit",
    "cumulative-regression",
    "departure-regression",
    "departure-ridge",
    "familiarity",
    "history",
    "kriging",
    "multilevel-calendar",
    "multilevel-column",
    "multilevel-levels",
    "multilevel-means",
    "multilevel-neighbours",
    "multilevel-number",
    "multilevel-predictors",
    "multilevel-sampler",
    "reach",
    "related-category",
    "related-core",
    "related-number",
    "related-rows",
    "score",
    "seasons",
    "seen-range",
    "series-evidence",
    "smoother",
    "suspects",
    "warped-process",
}


def released_models():
    return [FittedModel.load(path.read_bytes()) for path in DATA.glob("*/models/*")]


def orchard_model(name):
    with closing(sqlite3.connect(f"file:{ORCHARD / 'registry.db'}?immutable=1", uri=True)) as registry:
        [(file,)] = registry.execute("SELECT file FROM models WHERE name = ?", [name])
    return FittedModel.load((ORCHARD / file).read_bytes())


def test_the_tags_and_fields_are_those_of_the_present_format():
    """If this fails after a release, add a step to artefact/upgrades.py. Then bring the list up to date."""
    now = {tag: " ".join(field.name for field in fields(cls)) for tag, cls in STORED_TYPES.items()}
    assert {"format": artefact.FORMAT_VERSION, "tags": now} == json.loads((DATA / "model-format.json").read_text())


def test_every_tag_is_in_a_released_fixture():
    tags = set()

    def note(node):
        tags.update([node.tag] if isinstance(node, Record) else [])
        return node

    rewritten(flatten(released_models()), note)
    assert tags == STORED_TYPES.keys() - UNRELEASED_TAGS


@pytest.mark.parametrize("by_twins", [True, False])
def test_sizes_come_from_the_file_and_trees_need_no_lightgbm(monkeypatch, by_twins):
    monkeypatch.setattr(twins, "IS_COMPILED", twins.IS_COMPILED and by_twins)

    def answers():
        results = (fill(orchard_model(name), [{"yield": None}], draws=2) for name in ("best", "balanced"))
        return [(result.rows(), result.certainty(), result.intervals(), list(result.draws())) for result in results]

    expected = answers()
    sizes = {
        chained: ["SAMPLES"],
        terms: ["BUMPS", "MOST_INDICATORS"],
        domain: ["QUANTILES"],
        error_network_fitting: ["COPIES", "HIDDEN_UNITS", "OUTPUTS"],
        network: ["RAMPS", "UNITS", "BLOCKS"],
        kernel: ["MOST_INPUTS"],
        trees: ["MOST_CLASSES"],
    }
    for module, names in sizes.items():
        for name in names:
            monkeypatch.setattr(module, name, getattr(module, name) + 2)
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert answers() == expected


def test_an_upgraded_model_describes_itself_as_it_did_and_saves_in_the_present_format():
    for name, then in json.loads(ORCHARD.with_suffix(".json").read_bytes())["models"].items():
        saved = orchard_model(name).save()
        assert FittedModel.load(saved).save() == saved
        for column, shown in zip(FittedModel.load(saved).describe(), then, strict=True):
            assert column == {key: shown.get(key) for key in column}


def test_a_file_says_how_it_was_trained_unless_it_has_format_1():
    model = FittedModel.load(fit(table_from_rows(garden(60)), options={"effort": "fast"}, seed=7).save())
    assert (model.options, model.seed) == ({"effort": "fast"}, 7)
    assert (orchard_model("best").options, orchard_model("best").seed) == (None, None)


@pytest.mark.parametrize("method", ["auto", "mcd-vae"])
def test_a_model_can_be_pickled_after_a_fill(method):
    model, rows = garden_model(method), [{"height": 30}]
    expected = fill(model, rows).rows()
    assert fill(pickle.loads(pickle.dumps(model)), rows).rows() == expected
