"""What is particular to the two papers' methods."""

import numpy as np
import pytest

from imputo.errors import TooLargeError
from tests.samples import fill, garden, garden_model, train, warning_codes, with_gaps

ROW = {"height": 30, "width": None, "weight": 3, "fruits": 2, "size": None, "staked": True}


def shapes(network):
    return [tuple(weight.shape) for weight in network.weights]


def test_ua_adv_has_the_papers_layers_and_takes_columns_in_order_of_missingness():
    rows = [{name: row[name] for name in ("height", "width", "weight", "fruits")} for row in garden(60)]
    for name, gaps in (("height", 20), ("weight", 5), ("fruits", 10)):
        for row in rows[:gaps]:
            row[name] = None
    mlp, linear = (train(rows, name, options={"cycles": 1}).model.predictor for name in ("ua-adv-mlp", "ua-adv-linear"))
    assert [shapes(imputer) for imputer in mlp.imputers] == [[(6, 3), (3, 6), (1, 3)]] * 4
    assert [shapes(imputer) for imputer in linear.imputers] == [[(1, 3)]] * 4
    assert [shapes(discriminator) for discriminator in mlp.discriminators] == [[(8, 4), (4, 8), (1, 4)]] * 4
    assert mlp.order == [1, 2, 3, 0]


@pytest.mark.parametrize(
    "option", [{"lambda": 5}, {"optimizer": "rmsprop"}, {"certainty_weighting": False}, {"noise": 3}]
)
def test_each_ua_adv_option_changes_the_fit(option):
    rows, brief = with_gaps(garden(150), 0.2), {"cycles": 2, "imputer_steps": 4}
    usual, changed = (fill(train(rows, "ua-adv-linear", options=brief | extra), [ROW]) for extra in ({}, option))
    assert usual.rows()[0]["width"] != changed.rows()[0]["width"]


def test_raw_gives_the_discriminators_score_and_not_the_certainty():
    result = fill(garden_model("ua-adv-mlp"), [ROW], raw=True)
    [raw] = result.raw()
    assert raw.keys() == {"width", "size"} and all(0 < score < 1 for score in raw.values())
    assert raw != result.certainty()[0]


@pytest.mark.parametrize("method", ["mcd-ae", "mcd-vae"])
def test_the_fill_is_the_mean_of_the_dropout_passes(method):
    result = fill(garden_model(method), [ROW], raw=True)
    [raw] = result.raw()
    assert len(set(raw["width"])) == len(raw["size"]) == 50
    assert np.mean(raw["width"]) == pytest.approx(result.rows()[0]["width"], abs=1e-3)


def test_a_plain_autoencoder_has_no_passes():
    result = fill(garden_model("ae"), [ROW], raw=True)
    assert result.raw() == [{}] and ("no_raw_output", None) in warning_codes(result)


def test_ua_adv_refuses_a_table_too_wide_for_it():
    rows = [{f"c{column}": f"k{(row + column) % 100}" for column in range(20)} for row in range(300)]
    with pytest.raises(TooLargeError, match="Use the method 'auto'"):
        train(rows, "ua-adv-mlp")
