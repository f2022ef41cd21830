from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from imputo.imputer.fitting import fit
from imputo.io.json.reader import table_from_rows
from imputo.methods.auto import kernel, members, trees
from imputo.methods.auto.efforts import EFFORTS
from imputo.methods.auto.kernel import GaussianProcess
from imputo.methods.auto.kernel_tuning import Hyperparameters, KernelBudget
from imputo.methods.contract import Batch
from imputo.methods.ensemble import fit_ensemble
from imputo.numerics import backend
from imputo.numerics.conditioning import LARGEST_SWEPT_BLOCK, condition, in_batches
from imputo.numerics.fit_context import FitContext
from tests.matrices import matrix
from tests.methods.devices import as_on_a_gpu
from tests.samples import fill, garden, garden_model, train, with_gaps


def test_each_column_records_weights_that_add_up_to_one():
    for column in garden_model("auto").describe():
        assert {"mixture", "kernel"} <= column["weights"].keys()
        assert min(column["weights"].values()) >= 0 and sum(column["weights"].values()) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("in_torch", [False, True], ids=["as on a CPU", "as on a GPU"])
@pytest.mark.slow
def test_best_effort_also_weighs_two_networks(in_torch):
    rows = [{name: row[name] for name in ("height", "size")} for row in garden(120)]
    with as_on_a_gpu() if in_torch else nullcontext():
        model = train(rows, "auto", options={"effort": "best"})
        assert fill(model, [{"height": 45, "size": None}]).rows()[0]["size"] == "large"
    assert {"trees", "network", "mcd-vae"} <= model.describe()[0]["weights"].keys()


@pytest.mark.parametrize("effort", EFFORTS)
def test_every_effort_trains_the_sampler_that_makes_its_draws_pool_validly(effort):
    assert EFFORTS[effort].budget.sampler_rows > 0


def test_an_ordinals_order_improves_its_probabilities():
    random, words = np.random.default_rng(0), ["never", "rarely", "sometimes", "often", "mostly", "always"]
    answers = np.digitize(random.normal(size=(650, 1)) + random.normal(0, 0.6, (650, 3)), [-1.2, -0.6, 0, 0.6, 1.2])
    rows = [{name: words[rank] for name, rank in zip("abc", row, strict=True)} for row in answers]

    def log_loss(model):
        stated = fill(model, [row | {"a": None} for row in rows[150:]]).probabilities()
        return -np.mean([np.log(own["a"][row["a"]]) for own, row in zip(stated, rows[150:], strict=True)])

    ordered = train(rows[:150], "auto", {name: {"order": words} for name in "abc"})
    unordered = train(rows[:150], "auto")
    assert log_loss(ordered) < log_loss(unordered) - 0.05
    assert (
        ordered.describe()[0]["weights"]["cumulative"] > 0.5 and "cumulative" not in unordered.describe()[0]["weights"]
    )


def test_it_works_without_lightgbm(monkeypatch):
    monkeypatch.setattr(trees, "trees_available", lambda: False)
    model = train(with_gaps(garden(100), 0.1), "auto", options={"effort": "balanced"})
    assert "trees" not in model.describe()[0]["weights"]
    assert fill(model, [{"height": 30}]).rows()[0]["width"] == pytest.approx(40, abs=5)


def test_certainty_falls_and_intervals_widen_as_a_row_says_less():
    model, truth, certainty, width = garden_model("auto"), garden(200, seed=4), [], []
    for kept in (["width", "weight", "size"], ["weight", "size"], ["fruits"], []):
        result = fill(model, [{name: row[name] for name in kept} for row in truth])
        certainty.append(np.mean([row["height"] for row in result.certainty()]))
        width.append(np.mean([np.ptp(row["height"]) for row in result.intervals()]))
    assert certainty == sorted(certainty, reverse=True) and width == sorted(width)


@pytest.mark.parametrize("gaps", [[3, 1, 0], [LARGEST_SWEPT_BLOCK + 3, 45]], ids=["swept", "factored"])
@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_conditioning_agrees_with_the_textbook_formula(gaps, convert, monkeypatch):
    monkeypatch.setattr(backend, "uses_torch", lambda _: convert is torch.tensor)
    random, width = np.random.default_rng(0), 70
    root, mean, row = random.normal(size=(width, 140)), random.normal(size=width), random.normal(size=width)
    covariance, patterns = root @ root.T, [random.permutation(width) < count for count in gaps]
    encoded = np.array([[*np.where(missing, np.nan, row), np.nan] for missing in patterns]).T[None]
    precision = np.pad(np.linalg.inv(covariance), (0, 1))
    [rows] = in_batches(encoded, 1, backend.CPU)
    parameters = np.zeros(1, int), np.pad(mean, (0, 1))[None], precision[None], precision.reshape(-1, 1)
    given = condition(rows, *map(convert, parameters))
    for at, missing in enumerate(patterns):
        seen, across = covariance[~missing][:, ~missing], covariance[missing][:, ~missing]
        solved, count = np.linalg.solve(seen, (row - mean)[~missing]), missing.sum()
        left = covariance[missing][:, missing] - across @ np.linalg.solve(seen, across.T)
        assert -np.asarray(given.shortfall[:count, at, 0]) == pytest.approx(across @ solved)
        assert -np.asarray(given.swept[:count, :count, at, 0]) == pytest.approx(left)
        assert given.distance[at].item() == pytest.approx((row - mean)[~missing] @ solved)
        added = np.linalg.slogdet(seen)[1] - np.linalg.slogdet(covariance)[1]
        assert given.log_determinant[at].item() == pytest.approx(added, abs=1e-9)


def test_the_kernels_gradient_agrees_with_autograd():
    inputs, targets, difficulty = np.split(np.random.default_rng(0).random((20, 7)), [3, 5], 1)
    hyperparameters = Hyperparameters(np.ones(3), np.float64)
    by_hand, logs = hyperparameters.gradient(inputs, targets, difficulty), torch.tensor(hyperparameters.logs)
    inputs, targets, difficulty = map(torch.tensor, (inputs, targets, difficulty))
    lengths, linear, signal, noise = logs.requires_grad_().exp().split([3, 3, 1, 2])
    distances = (((inputs[:, None] - inputs) * lengths).square().sum(2) + 1e-20).sqrt()
    covariance = (
        signal * (1 + distances) * (-distances).exp() + inputs * linear @ inputs.T + (difficulty @ noise + 1e-4).diag()
    )
    (-torch.distributions.MultivariateNormal(torch.zeros(20).double(), covariance).log_prob(targets.T).sum()).backward()
    assert by_hand == pytest.approx(logs.grad.numpy(), rel=1e-4)


def twin_columns(count):
    random = np.random.default_rng(0)
    cause = random.normal(size=count)
    return np.exp(np.column_stack([cause, cause + random.normal(0, 0.05, count)]))


def fold_and_final_fit(values, effort):
    data, context = matrix(values), FitContext(torch.Generator())
    plan = members.plan(data, effort)
    fold = fit_ensemble(plan, data.take(np.arange(len(values) * 4 // 5)), context)
    return fold, fit_ensemble(plan, data, context, earlier=fold)


def kernels_estimates(ensemble):
    asked = Batch(matrix(np.array([[1.0, np.nan], [2.0, np.nan]])))
    return ensemble.predict(asked).numbers[:, ensemble.names.index("kernel")]


@pytest.mark.parametrize(("rows", "stretch", "is_kept"), [(2000, 1, True), (400, 1, False), (2000, 1000, False)])
def test_the_final_fit_keeps_a_folds_tuning_only_on_a_long_table_of_the_same_scale(rows, stretch, is_kept):
    values = twin_columns(rows)
    values[-1] *= stretch
    fold, final = fold_and_final_fit(values, EFFORTS["fast"])
    before, after = (own.members[1].by_column[1].hyperparameters for own in (fold, final))
    assert np.array_equal(before, after) == is_kept
    assert stretch > 1 or kernels_estimates(final) == pytest.approx([1, 2], abs=0.15)


def test_only_the_final_fit_averages_repeats_and_they_differ():
    fold, final = fold_and_final_fit(twin_columns(200), replace(EFFORTS["fast"], repeats=3))
    assert isinstance(fold.members[1].by_column[1], GaussianProcess)
    assert len({part.hyperparameters.tobytes() for part in final.members[1].by_column[1].parts}) == 3
    assert kernels_estimates(final) == pytest.approx([1, 2], abs=0.15)


def test_a_kernel_with_short_lengths_and_little_noise_stays_in_bounds():
    """One input has a few values that decide the target, and the others hardly count, so many rows are near copies."""
    random = np.random.default_rng(0)
    inputs = np.column_stack([random.integers(-3, 4, 250), random.normal(size=(250, 5))]).astype(np.float32)
    tuned = Hyperparameters(np.ones(6))
    tuned.logs[:] = np.log([15.1, *[0.02] * 5, *[0.01] * 6, 0.05, 1e-3, 1e-3])
    solved = kernel._solve(tuned, inputs, np.sin(inputs[:, :1]), np.ones((250, 2)), 250, backend.CPU)
    assert abs(solved).max() < 1


def test_the_warped_kernel_gives_the_mean_of_a_skewed_number_and_not_its_median():
    cause, noise = np.random.default_rng(0).normal(size=(2, 2000))
    values = np.column_stack([cause, np.exp(cause + 0.8 * noise)])
    _, final = fold_and_final_fit(values, replace(EFFORTS["fast"], warped_kernel=True))
    found = final.predict(Batch(matrix(np.array([[0.0, np.nan], [1.0, np.nan]]))))
    assert found.numbers[:, final.names.index("kernel-warped")] == pytest.approx(np.exp([0.32, 1.32]), rel=0.1)


def test_a_kernel_that_keeps_few_rows_still_learns_from_all():
    random = np.random.default_rng(0)
    cause = random.uniform(0, 4, 3000)
    values = np.column_stack([cause, np.sin(2 * cause) + random.normal(size=3000)])
    _, final = fold_and_final_fit(values, replace(EFFORTS["fast"], kernel=KernelBudget(3000, 30, 160, 8)))
    assert len(final.members[1].by_column[1].rows) == 30
    assert kernels_estimates(final) == pytest.approx(np.sin([2, 4]), abs=0.15)


@pytest.mark.skipif(not trees.trees_available(), reason="needs LightGBM")
def test_a_member_that_earns_nothing_in_a_column_is_dropped_and_shows_no_weight():
    """Steps cannot follow a line as closely as a mixture does."""
    random = np.random.default_rng(0)
    cause = random.normal(size=1000)
    rows = [{"x": x, "y": y} for x, y in np.column_stack([cause, cause + random.normal(0, 0.003, 1000)]).tolist()]
    model = fit(table_from_rows(rows), find_rules=False)
    assert model.core.ensemble.members[-1].by_column == [None, None]
    assert [column["weights"]["trees"] for column in model.describe()] == [0, 0]
    assert fill(model, [{"x": 1.0}]).rows()[0]["y"] == pytest.approx(1, abs=0.002)
