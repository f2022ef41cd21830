"""The whole flow as a person goes through it, with and without a key, on a desk and on a phone."""

import io
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest
from playwright.sync_api import expect

from imputo.example import example_rows
from tests.browser import browsing
from tests.service import ENDLESS, serving

pytestmark = pytest.mark.slow

KEY = "a-key"
MARKUP = "<img src=x onerror=alert(1)> and a very long name that no phone has room for on one line"
DESK, PHONE = 1280, 390
TABLE = pd.DataFrame(example_rows(60)).assign(
    **{MARKUP: [f"Müller wrote note {row}" if row > 6 else None for row in range(60)]}
)
CONTENT = TABLE.to_csv(index=False, float_format="%g").encode("cp1252")
GAPS, LEFT = TABLE.isna().sum().sum(), TABLE[MARKUP].isna().sum()
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.querySelector(".drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("keyed"), api_keys=KEY) as server:
        server.headers["Authorization"] = f"Bearer {KEY}"
        yield server


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=120_000)
    with browsing() as page:
        yield page.context.browser
    expect.set_options(timeout=None)


@pytest.fixture
def visit(browser):
    """Opens the home page, signed in where that is needed. No script may fail, and none may leave the site."""
    faults = []

    def open_home(server, width=DESK, **context):
        page = browser.new_page(viewport={"width": width, "height": 800}, base_url=str(server.base_url), **context)
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda asked: re.match("http://127.0.0.1|data:|blob:", asked.url) or faults.append(asked))
        page.goto("/?utm_source=mail")
        if "Authorization" in server.headers:
            arrive(page, "Sign in")
            page.get_by_label("Key").fill(KEY)
            page.keyboard.press("Enter")
        arrive(page, "Fill the gaps in a table")
        return page

    yield open_home
    for context in browser.contexts[1:]:
        context.close()
    assert not faults


def arrive(page, heading):
    expect(page.locator("h1")).to_contain_text(heading)
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def press(page, name):
    """By keyboard alone."""
    for _ in range(150):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.ariaLabel || document.activeElement.textContent.trim()") == name:
            return page.keyboard.press("Enter")
    pytest.fail(f"The Tab key never reaches {name!r}")


def drop(page, name="visits é.csv", content=CONTENT):
    page.evaluate(DROP, [name, list(content)])


def save(page, link):
    with page.expect_download() as download:
        press(page, link)
    return download.value.suggested_filename, download.value.path().read_bytes()


def read(content):
    return pd.read_csv(io.BytesIO(content), encoding="cp1252")


def choose(page, label, option):
    page.get_by_label(label, exact=True).select_option(option)


def unfold(page, summary):
    page.locator("summary", has_text=re.compile(f"^{summary}$")).click()


def click(page, button):
    page.get_by_role("button", name=button, exact=True).click()


def delete(page, what):
    unfold(page, f"Delete this {what}")
    click(page, "Delete it")


@pytest.mark.parametrize("width", [DESK, PHONE])
@pytest.mark.parametrize("which", ["server", "keyed"])
def test_one_click_fills_a_dropped_file(request, visit, which, width):
    server = request.getfixturevalue(which)
    page = visit(server, width, color_scheme="dark" if width == PHONE else "light")
    drop(page)
    arrive(page, "visits é.csv")
    expect(page.locator(".top")).to_contain_text(re.compile(f"{GAPS} gaps in 6 columns.*Read as CSV, in .*1252", re.S))
    expect(page.locator("#columns")).to_contain_text(MARKUP)
    if (which, width) != ("server", DESK):  # Once is enough for the default effort.
        page.locator("[name=effort]").select_option("fast", force=True)
    press(page, "Fill the gaps")

    arrive(page, f"Filled {GAPS - LEFT} of {GAPS} gaps")
    expect(page.locator("#left")).to_contain_text(f"{LEFT} gaps stay empty in {MARKUP}")
    name, content = save(page, "Download the table")
    assert name == "visits é-filled.csv"
    assert content == server.get(f"/jobs/{page.url.rpartition('/')[2]}/result").content
    filled = read(content)
    assert filled.isna().sum().sum() == LEFT and filled[MARKUP].equals(read(CONTENT)[MARKUP])
    first_row, first_column = page.locator("#fills tbody tr").first, page.locator("#fills th").nth(1).inner_text()
    row, cell = int(first_row.locator("th").inner_text()) - 1, first_row.locator("td").first.inner_text()

    page.get_by_label("Draws").fill("3")
    press(page, "Prepare the file")
    expect(page.locator(".top")).to_contain_text("3 completed versions")
    draws = read(save(page, "Download the draws")[1])
    assert draws[".imp"].value_counts().to_dict() == dict.fromkeys(range(4), len(TABLE))
    least = draws.filter(like="_certainty").min().min()
    assert draws.loc[row, f"{first_column}_certainty"] == least
    assert cell.startswith(str(filled.loc[row, first_column]).removesuffix(".0")) and cell.endswith(
        f" {int(100 * least)}%"
    )

    if which == "keyed":
        press(page, "Sign out")
        arrive(page, "Sign in")
        page.go_back()
        arrive(page, "Sign in")


@pytest.mark.parametrize("which, width", [("server", DESK), ("keyed", PHONE)])
def test_corrections_are_kept_through_a_refusal_a_comparison_and_a_model(request, visit, which, width):
    server = request.getfixturevalue(which)
    page = visit(server, width)
    drop(page, "corrected.csv")
    choose(page, "Type of systolic", "number")
    choose(page, "Role of waist", "predictor")
    page.get_by_label("More settings of bmi").click()
    page.locator("[name=min-3]").fill("forty")
    unfold(page, "Rules")
    page.get_by_label("What must hold").fill("bmi < systolic")
    unfold(page, "Compare methods")
    page.get_by_role("checkbox", name="auto Mixtures").uncheck()
    click(page, "Compare")
    expect(page.get_by_role("alert")).to_contain_text("'forty'")
    arrive(page, "corrected.csv")

    page.locator("[name=min-3]").fill("29")
    unfold(page, "Compare methods")
    click(page, "Compare")
    expect(page.locator("#ranking")).to_contain_text("1. mean")
    arrive(page, "Comparing methods on corrected.csv")
    click(page, "Fill with this: mean")
    arrive(page, f"Filled {GAPS - LEFT - TABLE.waist.isna().sum()} of {GAPS} gaps")
    expect(page.locator("#findings")).to_contain_text("bmi < systolic")
    assert (read(save(page, "Download the table")[1]).bmi[TABLE.bmi.isna()] >= 29).all()
    result = page.url

    page.get_by_role("link", name="Change the settings and fill again").click()
    expect(page.get_by_label("Type of systolic")).to_have_value("number")
    expect(page.locator("[name=min-3]")).to_have_value("29")
    expect(page.get_by_label("What must hold")).to_have_value("bmi < systolic")

    page.goto(result)
    page.get_by_role("link", name="corrected-workbench:1").click()
    arrive(page, "corrected-workbench:1")
    click(page, "Promote")
    expect(page.locator(".alias")).to_contain_text("corrected-workbench@production")
    assert server.get("/models/corrected-workbench@production").is_success
    delete(page, "model")
    arrive(page, "That did not work")
    expect(page.locator("#error")).to_contain_text("in use as")
    page.go_back()
    click(page, "Remove the alias production")
    expect(page.locator(".alias")).to_have_count(0)
    arrive(page, "corrected-workbench:1")
    delete(page, "model")
    arrive(page, "Models")

    page.goto(result)
    expect(page.locator(".origin")).to_contain_text("Its model has been deleted")
    page.get_by_role("link", name="corrected.csv").click()
    delete(page, "dataset")
    arrive(page, "Datasets")
    page.goto(result)
    expect(page.locator("#fills .fill").first).to_be_visible()
    delete(page, "job")
    arrive(page, "Jobs")
    page.goto(result)
    arrive(page, "There is nothing here")


def test_a_file_that_is_refused_stays_chosen_while_its_reading_is_corrected(server, visit):
    page = visit(server, PHONE)
    page.get_by_text("Say how to read the file").click()
    page.get_by_label("Characters").fill("utf-8")
    page.locator("[type=file]").set_input_files({"name": "old.csv", "mimeType": "text/csv", "buffer": CONTENT})
    expect(page.get_by_role("alert")).to_contain_text("encoding")
    page.get_by_label("Characters").fill("cp1252")
    page.keyboard.press("Enter")
    arrive(page, "old.csv")


def test_progress_keeps_the_focus_and_the_scroll_and_a_job_can_be_cancelled(server, visit):
    job = server.job(**ENDLESS)
    try:
        page = visit(server, PHONE)
        page.set_viewport_size({"width": PHONE, "height": 300})
        link = page.locator(f'a[href$="{job["id"]}"]')
        link.focus()
        scrolled, bar = page.evaluate("scrollY"), page.locator(f"#job-{job['id']} progress")
        expect(bar).not_to_have_attribute("value", bar.get_attribute("value"))
        expect(link).to_be_focused()
        assert page.evaluate("scrollY") == scrolled > 0
        page.keyboard.press("Enter")
        arrive(page, "Learning from")
        press(page, "Cancel")
        expect(page.locator(".lead")).to_contain_text("Cancelled")
    finally:
        server.post(f"/jobs/{job['id']}/cancel")


def test_the_flow_needs_no_script(server, visit):
    page = visit(server, java_script_enabled=False)
    page.locator("[type=file]").set_input_files({"name": "plain.csv", "mimeType": "text/csv", "buffer": CONTENT})
    click(page, "Read the file")
    unfold(page, "Method")
    page.locator("[name=method]").select_option("mean")
    click(page, "Fill with these settings")
    expect(page.locator(".lead")).to_contain_text("The model is ready")
    click(page, "Fill the gaps")
    arrive(page, f"Filled {GAPS - LEFT} of {GAPS} gaps")


@pytest.mark.parametrize("which", ["server", "keyed"])
def test_a_page_of_another_site_cannot_post(request, visit, which, tmp_path):
    server = request.getfixturevalue(which)
    page, dataset = visit(server), server.dataset()
    form = f'<form method="post" action="{server.base_url}/workbench/datasets/{dataset}/delete"><button>Go</button>'
    (tmp_path / "index.html").write_text(form)
    # Another port of the same host gets the cookie, which SameSite does not prevent.
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        page.get_by_role("button").click()
        arrive(page, "This is not allowed")
        page.close()
        other.shutdown()
    assert server.get(f"/datasets/{dataset}").is_success


def test_a_sign_in_opens_the_reports_and_logging_out_of_the_docs_ends_it(keyed, visit):
    page, report = visit(keyed), f"/datasets/{keyed.dataset(name='guarded')}/report"
    page.goto(report)
    expect(page.locator("h1")).to_contain_text("guarded")
    page.goto("/docs")
    page.get_by_role("button", name="Authorize").first.click()
    page.locator(".modal-ux input").fill(KEY)
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()
    route = page.locator(".opblock-post", has=page.locator('[data-path="/datasets"]'))
    route.locator(".opblock-summary-control").click()
    route.get_by_role("button", name="Execute").click()
    expect(route.locator(".live-responses-table")).to_contain_text('"row_count": 60')

    page.get_by_role("button", name="Authorize").first.click()
    with page.expect_response("**/sign-out"):
        page.get_by_role("button", name="Remove authorization").click()
    page.goto(report)
    page.get_by_label("Key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("guarded")
