import numpy as np
import pytest
import torch

from imputo.methods.auto import ensemble
from imputo.methods.auto.kernel import _Hyperparameters
from imputo.numerics.conditioning import GappedRows, condition
from tests.samples import fill, garden, garden_model, train, with_gaps


def test_each_column_records_weights_that_add_up_to_one():
    for column in garden_model("auto").describe():
        assert {"mixture", "kernel"} <= column["weights"].keys()
        assert min(column["weights"].values()) >= 0 and sum(column["weights"].values()) == pytest.approx(1, abs=1e-3)


def test_best_effort_also_weighs_the_network_and_the_papers_methods(monkeypatch):
    monkeypatch.setattr(ensemble, "NETWORK_FROM_ROWS", 100)
    rows = [{name: row[name] for name in ("height", "size")} for row in garden(120)]
    with torch.device("meta"):  # catches a tensor made without a device
        model = train(rows, "auto", options={"effort": "best"})
    assert {"network", "ua-adv-mlp", "mcd-vae"} <= model.describe()[0]["weights"].keys()
    assert fill(model, [{"height": 45, "size": None}]).rows()[0]["size"] == "large"


def test_it_works_without_lightgbm(monkeypatch):
    monkeypatch.setattr(ensemble, "trees_available", lambda: False)
    model = train(with_gaps(garden(100), 0.1), "auto")
    assert "trees" not in model.describe()[0]["weights"]
    assert fill(model, [{"height": 30}]).rows()[0]["width"] == pytest.approx(40, abs=5)


def test_certainty_falls_and_intervals_widen_as_a_row_says_less():
    model, truth, certainty, width = garden_model("auto"), garden(200, seed=4), [], []
    for kept in (["width", "weight", "size"], ["weight", "size"], ["fruits"], []):
        result = fill(model, [{name: row[name] for name in kept} for row in truth])
        certainty.append(np.mean([row["height"] for row in result.certainty()]))
        width.append(np.mean([np.ptp(row["height"]) for row in result.intervals()]))
    assert certainty == sorted(certainty, reverse=True) and width == sorted(width)


@pytest.mark.parametrize("gaps", [3, 25], ids=["swept", "factored"])
def test_conditioning_agrees_with_the_textbook_formula(gaps):
    random = np.random.default_rng(0)
    root, mean, row = random.normal(size=(30, 60)), random.normal(size=30), random.normal(size=30)
    covariance, missing = root @ root.T, random.permutation(30) < gaps
    seen = covariance[~missing][:, ~missing]
    solved = np.linalg.solve(seen, (row - mean)[~missing])
    parameters = (
        torch.tensor(part)[None] for part in (mean, np.linalg.inv(covariance), np.linalg.slogdet(covariance)[1])
    )
    given = condition(GappedRows(torch.tensor(np.where(missing, np.nan, row))[None]), *parameters)
    assert given.deviations[0, 0].numpy()[missing] == pytest.approx(covariance[missing][:, ~missing] @ solved)
    assert given.distance.item() == pytest.approx((row - mean)[~missing] @ solved)
    assert given.log_determinant.item() == pytest.approx(np.linalg.slogdet(seen)[1])


def test_the_kernels_gradient_agrees_with_autograd():
    inputs, targets, difficulty = (
        torch.rand(20, 7, generator=torch.Generator().manual_seed(0)).double().split([3, 2, 2], 1)
    )
    hyperparameters = _Hyperparameters(inputs, torch.ones(3).double())
    by_hand = hyperparameters.gradient(inputs, targets, difficulty)
    hyperparameters.logs.requires_grad_()
    lengths, linear, signal, noise = hyperparameters.values()
    distances = (((inputs[:, None] - inputs) * lengths).square().sum(2) + 1e-20).sqrt()
    covariance = (
        signal * (1 + distances) * (-distances).exp() + inputs * linear @ inputs.T + (difficulty @ noise + 1e-4).diag()
    )
    (-torch.distributions.MultivariateNormal(torch.zeros(20).double(), covariance).log_prob(targets.T).sum()).backward()
    assert torch.allclose(by_hand, hyperparameters.logs.grad, rtol=1e-4)
