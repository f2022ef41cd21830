import pytest

from tests.service import refusal

TWO_DRAWS = {"estimates": [-1.5457, -1.428], "standard_errors": [0.9723, 1.041], "df_complete": 23}


def pooled(server, **body):
    return server.post("/pool", json=body).raise_for_status().json()


@pytest.mark.parametrize(
    ("body", "known"),
    [
        ({"estimates": [13, 14, 15, 16, 17], "variances": [3, 4, 5, 6, 7]}, {"total_variance": 8, "df": 28.44444}),
        (TWO_DRAWS, {"total_variance": 1.024914, "df": 20.97025, "fraction_missing_information": 0.09273}),
        ({"estimates": [2, 2, 2], "variances": [1, 1, 1], "df_complete": 100}, {"df": 98.058}),
    ],
)
def test_known_answers(server, body, known):
    answer = pooled(server, **body)
    assert {name: answer[name] for name in known} == pytest.approx(known, rel=5e-6, abs=5e-6)


def test_named_estimates_are_each_pooled_as_they_would_be_alone(server):
    other = TWO_DRAWS | {"estimates": [4, 9], "standard_errors": [1, 2]}
    answer = pooled(
        server,
        estimates={"estimate": TWO_DRAWS["estimates"], "C(age)[T.60-99]": other["estimates"]},
        standard_errors={"C(age)[T.60-99]": other["standard_errors"], "estimate": TWO_DRAWS["standard_errors"]},
        df_complete=23,
    )
    assert answer == {"estimate": pooled(server, **TWO_DRAWS), "C(age)[T.60-99]": pooled(server, **other)}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"estimates": [1], "variances": [1]}, "two or more"),
        ({"estimates": {"a": [1]}, "variances": {"a": [1]}}, "'a': Pooling takes two or more"),
        ({"estimates": [1, 2]}, "either"),
        ({"estimates": [1, 2], "variances": [1, 1], "standard_errors": [1, 1]}, "either"),
        ({"estimates": [1, 2], "standard_errors": [1, -1]}, "negative"),
        ({"estimates": [1, None], "variances": [1, 1]}, "estimates.list.1: Input should be a valid number"),
        ({"estimates": {"a": [1, 2]}, "variances": [1, 1]}, "one shape"),
        ({"estimates": {"a": [1, 2], "b": [1, 2]}, "variances": {"a": [1, 1]}}, "'b' needs both"),
        ({"estimates": {"a": [1, 2], "b": [1, 2, 3]}, "variances": {"a": [1, 1], "b": [1, 1, 1]}}, "every draw"),
        ({"estimates": {}, "variances": {}}, "one or more names"),
    ],
)
def test_what_cannot_be_pooled_is_refused_with_its_cause(server, body, cause):
    assert cause in refusal(server.post("/pool", json=body), 422)
