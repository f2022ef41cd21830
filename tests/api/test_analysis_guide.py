"""Runs the code of docs/analysis.md against the service."""

import io
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf

from imputo.example import example_rows
from tests.service import WAIT

pytestmark = pytest.mark.slow

GUIDE = (Path(__file__).parents[2] / "docs" / "analysis.md").read_text()
R_NAMES = {"estimate": "estimate", "t": "total_variance", "df": "df", "fmi": "fraction_missing_information"}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def run_r(code, folder):
    return subprocess.run(["Rscript", "-e", code], cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def mice(tmp_path_factory):
    if not shutil.which("Rscript") or run_r("find.package('mice')", tmp_path_factory.getbasetemp()).returncode:
        pytest.skip("needs R with mice")


@pytest.fixture(scope="module")
def followed(server, tmp_path_factory):
    """The guide's folder, and the names that its Python code has defined."""
    folder, names = tmp_path_factory.mktemp("guide"), {}
    pd.DataFrame(example_rows(300)).to_csv(folder / "patients.csv", index=False)
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("IMPUTO_URL", str(server.base_url))
        exec("\n".join(blocks("python")), names)
    yield folder, names
    names["client"].close()


def test_the_guide_recovers_the_coefficients_that_made_the_table(followed):
    result, shifted = followed[1]["result"], followed[1]["shifted"]
    for term, true in {"age": 0.5, "bmi": 0.8, "smoker[T.yes]": 14}.items():
        assert abs(result.estimate[term] - true) < 3 * result.standard_error[term] < 0.5 * true
        assert 0.02 < result.fraction_missing_information[term] < 0.6
    assert shifted[0].to_dict() == pytest.approx(result.estimate.to_dict())
    assert (shifted[10] - shifted[0]).to_dict() == pytest.approx((shifted[0] - shifted[-10]).to_dict())
    assert (shifted[10] - shifted[0]).abs().max() > 0.3


def test_the_guides_mixed_model_recovers_the_effect_that_dropouts_hide(followed):
    names = followed[1]
    assert names["trial"]["structure"] == {"groups": ["patient"], "time": "week"}
    effect, tables = names["mixed"]["drug:week"], (names["visits"], names["visits"].assign(pain=names["pain"].ravel()))
    of_those_who_stayed, of_all = (smf.ols("pain ~ drug * week", table).fit().params["drug:week"] for table in tables)
    low, high = effect["interval"]
    assert low < -0.5 < high < low + 0.35
    assert abs(effect["estimate"] - of_all) < abs(of_those_who_stayed - of_all) / 2


def assert_mice_agrees(server, folder, code, formula):
    """`code` pools draws.csv into `result`."""
    ran = run_r(f"{code}\nwrite.csv(result$pooled, 'pooled.csv')", folder)
    assert not ran.returncode, ran.stderr
    draws = pd.read_csv(folder / "draws.csv").query("`.imp` > 0").groupby(".imp")
    fits = [smf.ols(formula, table).fit() for _, table in draws]
    body = {
        "estimates": pd.DataFrame([fit.params for fit in fits]).to_dict("list"),
        "standard_errors": pd.DataFrame([fit.bse for fit in fits]).to_dict("list"),
        "df_complete": fits[0].df_resid,
    }
    ours = {re.sub(r"\[T\.|]", "", term): found for term, found in server.post("/pool", json=body).json().items()}
    theirs = pd.read_csv(folder / "pooled.csv", index_col="term").rename(lambda term: term.strip("()"))
    assert set(theirs.index) == set(ours)
    for term, found in ours.items():
        assert theirs.loc[term, list(R_NAMES)].tolist() == pytest.approx([found[name] for name in R_NAMES.values()])


@pytest.mark.slow
def test_the_guides_r_code_pools_to_the_same_answer(mice, server, followed):
    command = blocks("sh")[1].replace("localhost:8000", f"127.0.0.1:{server.base_url.port}")
    subprocess.run(command, shell=True, cwd=followed[0], check=True)
    assert_mice_agrees(server, followed[0], blocks("r")[0], "systolic ~ age + bmi + smoker")


def test_mice_sees_the_gaps_in_a_text_column_of_nhanes2(mice, server, tmp_path):
    table = run_r("write.csv(mice::nhanes2, row.names = FALSE)", tmp_path).stdout
    assert pd.read_csv(io.StringIO(table)).hyp.isna().sum() == 8
    dataset = server.post("/datasets", content=table).raise_for_status().json()["id"]
    model = server.job(WAIT, dataset=dataset, method="auto", options={"effort": "fast"})["model"]
    answer = server.post("/impute", params={"model": model, "draws": 10, "seed": 0}, content=table)
    (tmp_path / "draws.csv").write_bytes(answer.raise_for_status().content)
    code = """
        imputed <- mice::as.mids(read.csv("draws.csv"))
        stopifnot(imputed$m == 10, imputed$nmis == colSums(is.na(mice::nhanes2)))
        result <- mice::pool(with(imputed, lm(chl ~ age + bmi + hyp)))
    """
    assert_mice_agrees(server, tmp_path, code, "chl ~ age + bmi + hyp")
