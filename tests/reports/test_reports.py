import base64
import html
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from xml.etree import ElementTree

import numpy as np
import pytest

from imputo.calibration.evidence import Accuracy, ColumnEvidence
from imputo.evaluation import Evaluation
from imputo.io.json.reader import table_from_rows
from imputo.reports.dataset import dataset_report
from imputo.reports.evaluation import evaluation_report
from imputo.reports.gaps import find_gap_patterns
from imputo.reports.model import MOST_PLOTTED, model_report
from imputo.reports.model_plots import curve_pictures
from imputo.reports.pages import labels, number, share
from imputo.reports.verdicts import judge, stronger_baseline
from imputo.schema.detection.types import each_typed
from tests.browser import browsing
from tests.evaluation.test_comparison import compare, orders
from tests.evaluation.test_related_rows import ROLES, readings, with_outages
from tests.samples import garden, train, with_gaps

RECORD = {"id": "x", "name": None, "created_at": datetime(2025, 1, 1), "warnings": []}


def on_dataset(rows):
    table = table_from_rows(rows)
    columns = [
        {"name": typed.column.name, "type": typed.column.type, "missing_count": typed.missing_count}
        for typed in each_typed(table, {})
    ]
    return dataset_report(table, RECORD | {"row_count": len(rows), "columns": columns})


def on_model(model, plotted=()):
    about = {"method": model.method, "seed": 0, "device": "cpu", "dataset": "d"}
    return model_report(model, RECORD | about, plotted)


def words(page):
    return " ".join(re.sub("<[^>]*>", "", page).split())


def labels_in_pictures(page):
    pictures = [base64.b64decode(found) for found in re.findall(r'svg\+xml;base64,([^"]+)', page)]
    return [set(ElementTree.fromstring(picture).itertext()) for picture in pictures]


def predictors_of(rows):
    return find_gap_patterns(list(each_typed(table_from_rows(rows), {})))


def test_what_drives_gaps_is_named_and_random_gaps_have_no_predictor():
    rows, random = garden(1000), np.random.default_rng(0)
    for place, row in enumerate(rows):
        row["width"] = None if random.random() < (0.6 if row["size"] == "large" else 0.1) else row["width"]
        row["fruits"] = None if random.random() < 0.3 else row["fruits"]
        row["note"] = None if place >= 800 else f"plant {place}"
    found = predictors_of(rows)
    first = found["width"][0]
    assert (first.condition.column, first.condition.words) == ("size", "is large")
    assert (first.share_missing, first.share_missing_elsewhere) == pytest.approx((0.6, 0.1), abs=0.06)
    assert found["fruits"] == [] and "last fifth" in found["note"][0].condition.words and "height" not in found
    assert "not completely at random" in on_dataset(rows)


def test_random_gaps_rarely_raise_an_alarm():
    alarms = [any(predictors_of(with_gaps(garden(200), 0.2, seed)).values()) for seed in range(40)]
    assert sum(alarms) <= 1


@pytest.mark.parametrize(
    ("rows", "says"),
    [
        (garden(20), "has no gaps"),
        ([{"a": None}], "No column has enough"),
        ([{"a": None if row % 2 else 1} for row in range(40)], "No single column's values predict"),
    ],
)
def test_odd_datasets_have_a_report(rows, says):
    assert says in on_dataset(rows)


def test_columns_that_go_missing_together_are_no_sign_of_bias():
    gone = np.random.default_rng(1).random(400) < 0.2
    rows = [row | {"width": None, "size": None} if lost else row for row, lost in zip(garden(400), gone, strict=True)]
    assert {found.condition.subject for column in predictors_of(rows).values() for found in column} == {"gaps"}
    assert "width and size go missing together" in words(page := on_dataset(rows)) and "bias" not in page


@pytest.mark.parametrize(("centre", "spread", "decimals"), [(37.775, 0.002, 6), (2016, 3, 0), (1e-7, 1e-9, 20)])
def test_the_shares_are_true_of_the_printed_cut(centre, spread, decimals):
    random = np.random.default_rng(0)
    values = random.normal(centre, spread, 400).round(decimals)
    lost, unknown = random.random(400) < np.where(values > centre + spread, 0.9, 0.1), random.random(400) < 0.3
    rows = [
        {"x": None if hidden else x, "y": None if gone else 1.5}
        for x, gone, hidden in zip(values.tolist(), lost, unknown, strict=True)
    ]
    found = predictors_of(rows)["y"][0]
    over = values > float(found.condition.words.removeprefix("is over "))
    assert found.share_missing == lost[over & ~unknown].mean()
    assert found.share_missing_elsewhere == lost[~over & ~unknown].mean()


def test_one_row_is_not_rows():
    assert "1 row 1 of 1 column has gaps" in words(on_dataset([{"a": None}]).replace("</b>", " "))


def test_long_labels_still_differ():
    questions = [f"How satisfied are you with the {topic}" for topic in ("food", "price of delivery", "price of food")]
    assert labels([*questions[:2], "short"], 20) == ["…food", "…price of delivery", "short"]
    for texts in (questions, ["x" * 50 + "1", "x" * 50 + "2"], ["a\x01", "a\x02"]):
        assert len(set(labels(texts, 16))) == len(texts) and max(map(len, labels(texts, 16))) <= 20


@pytest.mark.filterwarnings("ignore:Glyph")  # pytest undoes the filter that the reports set
def test_labels_stay_text_when_pictures_are_drawn_at_once():
    names = [f"${letter}^2$ <b>日本" for letter in "wxyz"]
    with ThreadPoolExecutor(4) as threads:
        drawn = list(threads.map(curve_pictures, ({name: [1.0, 2.0]} for name in names)))
    assert all(name in labels_in_pictures(own[name])[0] for name, own in zip(names, drawn, strict=True))
    assert "<b>日本" not in on_dataset([{names[0]: 1}, {names[0]: None}])


def test_a_model_report_leads_with_the_real_gaps_and_names_those_that_stay():
    luck = np.random.default_rng(0).normal(size=200).tolist()
    rows = [
        {"easy": "no" if place % 20 == 0 else "yes", "luck": None if place < 50 else luck[place]}
        | {"note": None if place < 120 else f"note {place}", "rare": -999 if place < 3 else place % 7}
        for place in range(200)
    ]
    model = train(rows)
    right = share(model.describe()[1]["accuracy"]["right"])
    lead = words(on_model(model, ["luck"]))
    assert f"has 170 gaps, and the model fills 50. Expect about {right} of its fills to be right." in lead
    assert "It leaves 120 gaps unfilled: note (120)." in lead and "/models/x/report?column=easy" in lead


@pytest.mark.slow
def test_a_model_report_lists_the_rules_and_counts_no_gap_where_a_column_does_not_apply():
    model = train(orders(300), rules=["total == net + tax"])
    page, rules = html.unescape(words(on_model(model, ["fee"]))), model.summary()["rules"]
    assert "no gaps to fill" in page and "In fee, it leaves 120 cells empty as not applicable." in page
    assert len(rules) >= 2 and all(rule["meaning"] in page for rule in rules)


def test_a_model_report_says_which_columns_are_predicted_no_better_than_by_the_mean():
    random = np.random.default_rng(0)
    rows = [
        {"height": row["height"], "width": row["width"], "luck": random.normal(), "coin": "HT"[random.integers(2)]}
        for row in garden(400)
    ]
    page = on_model(train(with_gaps(rows, 0.05), "ua-adv-linear"))
    verdicts = dict(re.findall(r'<h3><bdi>(\w+)</bdi> <span class="tag \w+">([^<]+)', page))
    assert verdicts["height"] == verdicts["width"] == "Strong" and verdicts["luck"] == "No better than its mean"
    assert verdicts["coin"] in ("No better than its mode", "Not shown to beat its mode")
    assert any("Fit loss" in own for own in labels_in_pictures(page))


@pytest.mark.slow
def test_extreme_and_sparse_columns_are_drawn():
    rows = [
        {"tiny": row * 1e-30, "huge": 10**14 + row, "few": row if row < 3 else None, "spike": int(row == 0)}
        | {"day": f"{1900 + 10 * row}-01-01", "same": 1}
        for row in range(12)
    ]
    page = on_model(train(rows))
    assert (
        len(labels_in_pictures(page)) > page.count("<h3>") == 5
        and page.count("Too few values to tell</span></h3>") == 5
    )


@pytest.mark.slow
def test_reports_on_a_wide_table_stay_small():
    rows = [dict(enumerate(cells)) for cells in np.random.default_rng(0).normal(size=(60, 120)).tolist()]
    rows = with_gaps([{f"c{index}": cell for index, cell in row.items()} for row in rows], 0.2)
    dataset, model = on_dataset(rows), on_model(train(rows))
    assert model.count("<h3>") == MOST_PLOTTED and "c119" in model and "c119" in dataset
    assert len(dataset) < 300_000 and len(model) < 1_500_000


def verdict_on(hits, certainty, related_right=None):
    """A category that is its mode in half of 100 cells, and is filled rightly in `hits` of them."""
    truth, right = np.arange(100) % 2, np.arange(100) < hits
    fills, accuracy = np.where(right, truth, 1 - truth), Accuracy(100, hits / 100, 0.5)
    accuracy.related_right = related_right
    evidence = ColumnEvidence(accuracy, truth, truth, truth, fills, np.full(100, certainty), right, None)
    return judge(evidence, stronger_baseline(accuracy, has_time=True))


def test_a_verdict_goes_by_the_stronger_baseline():
    verdicts = [verdict_on(90, 0.9, related_right) for related_right in (0.4, 0.8, 0.88, 0.9, 0.97)]
    assert [(verdict.tone, verdict.headline) for verdict in verdicts] == [
        ("good", "Strong"),
        ("good", "Useful"),
        ("fair", "Not shown to beat interpolation"),
        ("fair", "No better than interpolation"),
        ("poor", "Worse than interpolation"),
    ]
    assert verdicts[1].detail == "50% less error than interpolation." and "than its mode" in verdicts[3].detail


def test_a_verdict_needs_a_gain_beyond_chance_and_tells_of_overconfidence():
    headlines = [verdict_on(hits, hits / 100).headline for hits in (50, 55, 70, 95)]
    assert headlines == ["No better than its mode", "Not shown to beat its mode", "Useful", "Strong"]
    assert (
        "too high: 95% stated, 70% right" in verdict_on(70, 0.95).detail and "high" not in verdict_on(70, 0.73).detail
    )


def test_figures_are_short_and_never_round_to_all_or_nothing():
    assert list(map(number, (0, 0.012345, 12.345, 123456.7, 1e-30))) == ["0", "0.0123", "12.3", "123,457", "1e-30"]
    assert list(map(share, (0, 0.001, 0.5, 0.999, 1))) == ["0%", "<1%", "50%", ">99%", "100%"]


@pytest.mark.slow
def test_reports_fit_a_phone_in_the_dark_and_show_the_structure():
    plans = [f"Subscription plan of the kind {kind}" for kind in ("basic", "plus", "premium")]
    rows = [
        row | {"How satisfied are you with the overall quality of the plan": plans[row["day"] % 3]}
        for row in with_outages(readings(12, 30))
    ]
    model = train(rows, "auto", ROLES)
    evaluation = evaluation_report(Evaluation.model_validate(compare(rows, columns=ROLES)), "readings")
    reports = [on_dataset(rows), evaluation, on_model(model)]
    assert "Rows with the same sensor belong together, and day puts them in order." in words(reports[2])
    drawn = labels_in_pictures(reports[2])
    assert {"level", "day", "Fill", "90% interval"} <= drawn[0] and any({"…plus", "…premium"} <= own for own in drawn)
    with browsing() as page:
        page.set_viewport_size({"width": 390, "height": 800})
        page.emulate_media(color_scheme="dark")
        for report in reports:
            page.set_content(report)
            assert "<script" not in report
            assert page.evaluate(
                "[...document.querySelectorAll('body *')].every(e => e.getBoundingClientRect().right <= 390)"
            )
            assert page.evaluate("[...document.querySelectorAll('td.words')].every(cell => cell.offsetWidth > 300)")
            assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"
