"""A file with a valid checksum may hold anything. It is refused with a cause, or else it works."""

import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from imputo.artefact import tree
from imputo.artefact.errors import ModelFileError
from imputo.artefact.tree import Record
from imputo.imputer import trial
from imputo.imputer.model import FittedModel
from imputo.imputer.trial import try_out
from tests.artefact.crafting import crafted, mutated, released_files
from tests.artefact.test_format import orchard_model
from tests.samples import fill, garden, train


@pytest.fixture(scope="module", autouse=True)
def small_trials():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial, "CELLS_AT_ONCE", 100)
        yield


def with_structure(text, **arrays):
    arrays["structure"] = np.frombuffer(text.encode(), np.uint8)
    return safetensors.numpy.save(arrays | {"sha256": np.frombuffer(tree._checksum(arrays), np.uint8)})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"age,bmi\n50,\n", "not in the format safetensors"),
        (pickle.dumps({"a": 1}), "it is a pickle"),
        (safetensors.numpy.save({"weight": np.ones(3)}), "another program's"),
        (safetensors.torch.save({"weight": torch.ones(3, dtype=torch.bfloat16)}), "another program's"),
        (with_structure("{"), "not valid"),
        (with_structure("[" * 100_000), "not valid"),
        (with_structure('{"format": 0, "root": 1}'), "format has no number"),
        (with_structure('{"format": 99, "root": 1}'), "newer Imputo"),
        (with_structure('{"format": 2, "root": 1}'), "no whole model"),
        (with_structure(f'{{"format": 2, "root": {"[" * 99}{"]" * 99}}}'), "nested too deeply"),
        (with_structure('{"format": 2, "root": [{"array": "0"}, {"array": "0"}]}', **{"0": np.ones(1)}), "twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named(content, cause):
    with pytest.raises(ModelFileError, match=cause):
        FittedModel.load(content)


@pytest.mark.parametrize(
    ("place", "change", "cause"),
    [
        ("model.method", lambda _: "magic", "method 'magic' is unknown"),
        ("model.schema", lambda schema: Record("os.system", schema.fields), "unknown record 'os.system'"),
        ("model.seed", lambda _: "0", "'seed' of its record 'model' has the wrong type"),
        ("ensemble.members", lambda members: [*members, members[0].fields["mixture"]], "'members'"),
        ("mixture.encodings", lambda codes: codes.astype(float), "'encodings'"),
        ("mixture.sizes", lambda sizes: [10**9] * len(sizes), "Mixtures"),
        ("encoding.starts", lambda starts: starts[::-1], "Encoding"),
        ("one-hot-encoder.widths", lambda widths: [10**9] * len(widths), "OneHotEncoder"),
        ("basis.indicators", lambda _: 10**9, "ChainedSampler"),
        ("forest.children", np.zeros_like, "Forest"),
        ("forest.roots", lambda roots: roots.repeat(1000), "Forest"),
        ("design.factors", lambda _: np.zeros((0, 10**9), int), "vast empty array"),
        ("training-range.deviation", np.zeros_like, "calibration"),
        ("variable.levels", lambda _: 10**9, "count of categories"),
        ("variable.observed_range", lambda _: [0.0], "no range"),
        ("number-column.unit", lambda _: "\\E(", "unit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_loading_refuses_what_would_crash_hang_or_exhaust_a_fill(place, change, cause):
    with pytest.raises(ModelFileError, match=cause):
        FittedModel.load(crafted(orchard_model("best").save(), {place: change}))


@pytest.mark.parametrize(
    ("tag", "field", "value", "cause"),
    [
        ("ua-adv", "cycles", 10**9, "cycles"),
        ("date-spelling", "pattern", "%Y{0.__class__}", "date format"),
        ("tree-column", "booster_text", "\nnum_leaves=2000000000", "impossible counts"),
    ],
)
def test_so_it_does_in_format_1(tag, field, value, cause):
    content = next(content for content in released_files() if f'"type": "{tag}"'.encode() in content)
    with pytest.raises(ModelFileError, match=cause):
        FittedModel.load(crafted(content, {f"{tag}.{field}": lambda _: value}))


@pytest.mark.parametrize(
    ("place", "change", "cause"),
    [
        ("forest.leaves", lambda leaves: np.append(leaves[1:], np.inf), "'leaves' of its Forest"),
        ("gaussian-process.chosen", lambda chosen: chosen + 1000, "IndexError|reads more features"),
        ("class-regression.values", lambda values: values + 50, "draws impossible values"),
        ("category-column.labels[]", lambda label: f"{label}\ud800", "'labels'"),
        ("variable.declared", lambda _: {"gap_markers": 5}, "gap_markers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_trial_refuses_what_would_fail_a_later_request(place, change, cause):
    model = FittedModel.load(crafted(orchard_model("best").save(), {place: change}))
    with pytest.raises(ModelFileError, match=cause):
        try_out(model)


def test_every_released_model_passes_the_trial():
    assert [try_out(FittedModel.load(content)) for content in released_files()] == [None] * 11


def test_so_does_a_new_one_that_remembers_a_gap_code():
    model = train([row | {"height": -999} if place % 20 == 0 else row for place, row in enumerate(garden(200))])
    assert model.columns[0].suspects
    try_out(FittedModel.load(model.save()))


def is_refused_or_works(seed):
    content, _ = mutated(seed)
    try:
        try_out(model := FittedModel.load(content))
    except ModelFileError:
        return False
    random = np.random.default_rng(seed)
    known = fill(model, [dict.fromkeys(model.column_names)], draws=30).draws()
    rows = [{name: None if random.random() < 0.3 else cell for name, cell in row.items()} for [row] in known]
    for sent in (rows[:1], rows[1:4], rows):
        found = fill(model, sent, draws=2, raw=True)
        parts = found.rows(), list(found.draws()), found.certainty(), found.intervals(), found.probabilities()
        assert json.dumps(parts, allow_nan=False, ensure_ascii=False).encode()
    return True


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_a_mutated_model_is_refused_or_works(seed):
    is_refused_or_works(seed)
