"""Each kind of report in a browser: on a phone, on a desktop and on paper."""

import re
from datetime import date
from pathlib import Path

import pytest

import sample_reports

KINDS = [
    "small",
    "binary",
    "named_binary",
    "multiclass",
    "words",
    "many_classes",
    "multilabel",
    "comparison",
    "class_comparison",
    "leaderboard",
    "trend",
]
FIND_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()
# The last is A4 within its margins.
PHONE, DESKTOP, PAPER = 390, 1280, 703

pytestmark = pytest.mark.xdist_group("pages")


@pytest.fixture(scope="module")
def show(page, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")

    def show_one(kind, width):
        if not (path := folder / f"{kind}.html").exists():
            getattr(sample_reports, kind)().report(path)
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(media="print" if width == PAPER else "screen", color_scheme="light")
        page.goto(path.as_uri())
        if width == PAPER:
            page.evaluate("dispatchEvent(new Event('beforeprint'))")
        return page

    return show_one


@pytest.mark.parametrize("width", [PHONE, DESKTOP, PAPER])
@pytest.mark.parametrize("kind", KINDS)
def test_no_text_is_clipped_or_overlaps(show, kind, width):
    assert show(kind, width).evaluate(FIND_FAULTS, width == PAPER) == []


@pytest.mark.parametrize(
    ("style", "fault"),
    [
        (".tile .figure { width: 30px; overflow: hidden; overflow-wrap: normal }", "leaves"),
        (".tile .figure { margin-top: -24px }", "overlaps"),
    ],
)
def test_such_faults_are_found(show, style, fault):
    page = show("small", DESKTOP)
    page.add_style_tag(content=style)
    assert any(fault in found for found in page.evaluate(FIND_FAULTS, False))


@pytest.mark.parametrize("kind", ["binary", "many_classes", "leaderboard"])
def test_paper_has_every_cell_of_the_screen(show, kind):
    visible = "all => all.filter(cell => cell.checkVisibility()).map(cell => cell.textContent)"
    on_screen = show(kind, DESKTOP).eval_on_selector_all("td, th", visible)
    assert set(show(kind, PAPER).eval_on_selector_all("td, th", visible)) == set(on_screen)


def test_a_small_report_takes_three_sheets_at_most(show):
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", show("small", PAPER).pdf(format="A4"))) <= 3


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
@pytest.mark.parametrize("kind", ["named_binary", "multiclass"])
def test_long_names_leave_the_counts_in_view(show, kind, width):
    boxes = show(kind, width).locator(".matrix .scroll, #slider .scroll")
    hidden = boxes.evaluate_all("all => all.map(box => box.scrollWidth - box.clientWidth)")
    assert hidden and max(hidden) <= 1


def test_the_headings_of_the_slider_differ(show):
    headings = show("named_binary", PHONE).locator("#slider th").all_inner_texts()
    assert [heading.rpartition("_")[2] for heading in headings] == ["yearly", "monthly"]


@pytest.mark.parametrize("kind", ["binary", "leaderboard", "many_classes", "trend"])
def test_the_key_column_stays_in_view_while_a_table_scrolls(show, kind):
    scroll = """all => all.filter(box => (box.scrollLeft = 300, box.scrollLeft > 20)).map(box =>
        box.querySelector('td').getBoundingClientRect().x - box.getBoundingClientRect().x)"""
    offsets = show(kind, PHONE).locator(".scroll:has(td)").evaluate_all(scroll)
    assert offsets and max(map(abs, offsets)) <= 1


def test_the_theme_follows_the_system(show):
    page, lightness = show("small", DESKTOP), {}
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours = page.evaluate("['backgroundColor', 'color'].map(name => getComputedStyle(document.body)[name])")
        lightness[scheme] = [sum(map(int, re.findall(r"\d+", colour))) / 765 for colour in colours]
    assert lightness["light"][0] > 0.8 > 0.2 > lightness["light"][1]
    assert lightness["dark"][0] < 0.2 < 0.8 < lightness["dark"][1]


@pytest.mark.parametrize(
    ("kind", "told"),
    [
        ("small", [f"country={sample_reports.PLACES[1]} is weak"]),
        ("binary", ["FAIL", "The model got worse"]),
        ("multiclass", ["The probabilities are off"]),
        ("comparison", ["PASS", f"{sample_reports.MODELS[0]} is better than score"]),
        ("leaderboard", ["small is worse than score", f"{sample_reports.MODELS[0]} is better"]),
        ("trend", ["The model got worse at nightly-run-2026-03-05"]),
    ],
)
def test_the_verdict_and_the_findings_come_first_with_the_date(show, kind, told):
    started, page = date.today(), show(kind, PHONE)
    lead = page.locator("#verdict, #findings")
    assert lead.first.bounding_box()["y"] < 300 and page.locator("#findings").bounding_box()["y"] < 700
    assert [words for words in told if words not in " ".join(lead.all_inner_texts())] == []
    targets = page.locator("#findings a, nav a").evaluate_all("all => all.map(a => document.querySelector(a.hash))")
    assert all(targets)
    assert abs(date.fromisoformat(page.inner_text("header time")) - started).days <= 1


def test_money_is_on_the_first_screen(show):
    tile = show("fraud", DESKTOP).locator(".tile", has_text="fn_amount").bounding_box()
    assert tile["y"] + tile["height"] < 900


@pytest.mark.parametrize("width", [PHONE, DESKTOP, PAPER])
def test_a_large_amount_stays_on_one_line(show, width):
    lines = """all => all.map(figure => {
        const range = new Range(); range.selectNode(figure.firstChild); return range.getClientRects().length })"""
    assert set(show("binary", width).locator(".tile .figure").evaluate_all(lines)) == {1}


def test_paper_has_the_headings_of_a_sortable_table(show):
    assert "roc_auc" in show("small", PAPER).locator("#slices thead").first.inner_text()


def test_a_legend_tells_long_names_apart(show):
    names = (
        show("checkpoints", DESKTOP).locator("figure:has(h3:text-is('ROC'))").locator(".legend span").all_inner_texts()
    )
    assert len(set(names)) == 4


def test_plots_leave_names_in_any_script_to_the_browser(show):
    assert sample_reports.MODELS[1] in show("leaderboard", DESKTOP).locator(".picture text").all_text_contents()


@pytest.mark.parametrize(("kind", "unit"), [("small", "rows"), ("named_binary", "groups")])
def test_the_explanation_names_the_unit_of_the_intervals(show, kind, unit):
    assert f"taking the {unit} as independent" in show(kind, DESKTOP).inner_text("#explanations")
