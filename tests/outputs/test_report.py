import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from fastcm.outputs.report import svg

CELLS = ("tp", "fp", "fn", "tn")


def slide_to(page, stop):
    page.locator("#stop").fill(str(stop))
    return shown(page)


def shown(page):
    return dict(
        page.eval_on_selector_all("[data-shows]", "all => all.map(one => [one.dataset.shows, one.textContent])")
    )


def read(text):
    return np.nan if text == "undefined" else float(text.split()[0].replace(",", ""))


def column(table, at):
    return table.locator(f"tbody td:nth-child({at + 1})").all_text_contents()


@pytest.mark.parametrize("options", [{}, {"score": "logit", "logits": True, "bins": 64, "weight": "shop"}])
def test_the_slider_gives_what_threshold_gives(binary, open_report, options):
    result = fastcm.evaluate(binary, **options)
    page = open_report(result)
    assert [read(shown(page)[cell]) for cell in CELLS] == [result[cell] for cell in CELLS]
    last = int(page.get_attribute("#stop", "max"))
    assert 10 < last < 1000
    for stop in (0, 1, last // 2, last):
        figures = slide_to(page, stop)
        again = fastcm.evaluate(binary, threshold=float(figures.pop("threshold")), **options)
        assert [read(figures[cell]) for cell in CELLS] == [again[cell] for cell in CELLS]
        for name, text in figures.items():
            assert read(text) == pytest.approx(again[name], abs=5.1e-5, nan_ok=True)


def test_a_button_jumps_to_an_operating_point_and_the_mark_follows(binary, open_report):
    result = fastcm.evaluate(binary, at="recall>=0.8")
    point = result.operating_points[0]
    page = open_report(result)
    page.get_by_role("button", name="recall>=0.8").click()
    assert float(shown(page)["threshold"]) == point.threshold
    mark = page.locator(".mark").first.get_attribute("transform")
    across, down = np.array(re.findall(r"\d+", mark), float) / (svg.WIDTH, svg.HEIGHT)
    # The axes run from -0.02 to 1.02.
    assert np.array([across, 1 - down]) * 1.04 - 0.02 == pytest.approx([point["fpr"], point["recall"]], abs=1e-3)


def test_beside_hard_predictions_the_slider_follows_the_scores(binary, open_report):
    page = open_report(fastcm.evaluate(label=binary["label"], score=binary["score"], pred=binary["label"]))
    figures = shown(page)
    flagged = binary["score"] >= float(figures["threshold"])
    assert read(figures["fp"]) == np.count_nonzero(flagged & (binary["label"] == 0)) > 0
    assert "with no --pred" in page.inner_text("#slider .note")


def test_a_constant_score_has_one_threshold(open_report):
    page = open_report(fastcm.evaluate(label=[0, 1, 1], score=[0.5] * 3))
    assert page.inner_text("#slider .note").startswith("1 threshold with exact counts")


@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_a_threshold_can_be_typed(open_report, direction):
    page = open_report(fastcm.evaluate(label=[0, 1, 0, 1], score=[0.2, 0.4, 0.6, 0.8], direction=direction))
    page.fill("#typed", "0.4")
    assert (shown(page)["threshold"], page.inner_text("#answer")) == ("0.4", "")
    page.fill("#typed", "0,7")
    assert shown(page)["threshold"] == ("0.8" if direction == "higher" else "0.6")
    assert "next stricter" in page.inner_text("#answer")


def test_verdicts_come_first_and_metrics_explain_themselves(binary, open_report):
    result = fastcm.evaluate(binary, by="country", require="roc_auc>=0.5", require_each="roc_auc>=0.8")
    page = open_report(result)
    opening = " ".join(page.inner_text("main").split())
    [failure] = [check for check in result.to_dict()["checks"] if check["verdict"] == "fail"]
    assert opening.startswith("FAIL 4 checks: 1 failed")
    assert page.locator(".verdict span").all_inner_texts()[1] == failure["message"]
    assert page.locator("figure .picture").count() == 6
    page.locator(".tile").get_by_text("precision", exact=True).click()
    assert "A strict threshold buys it" in page.inner_text("#metric-precision")


def test_slices_sort_by_number_with_undefined_last(open_report):
    rng = np.random.default_rng(2)
    shop = np.repeat([0, 1, 2, 3], [1000, 9, 80, 200])
    label = (np.arange(len(shop)) % 2) * (shop != 2)
    result = fastcm.evaluate(label=label, score=rng.random(len(shop)), by={"shop": shop})
    table = open_report(result).locator("#slices .listing")
    table.get_by_role("button", name="rows").click()
    assert column(table, 1) == ["9", "80", "200", "1,000"]
    ascending = [str(at) for at in np.argsort([part["roc_auc"] for part in result.slices])[:3]]
    for order in (ascending, ascending[::-1]):
        table.get_by_role("button", name="roc_auc").click()
        assert column(table, 0) == [*order, "2"]


def test_the_worst_of_many_slices_can_be_sorted_to_the_top(open_report, tmp_path):
    rng = np.random.default_rng(4)
    # The worst is the smallest, which a table of the largest would leave out.
    shop = np.repeat(np.arange(1200), [20] + [40] * 1199)
    label = np.arange(len(shop)) % 2
    score = rng.random(len(shop)) / 2 + np.where(shop == 0, 1 - label, 0.6 * label) / 2
    page = open_report(fastcm.evaluate(label=label, score=score, by={"shop": shop}, ci=True))
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    table = page.locator("#slices .listing")
    table.locator(".scroll").evaluate("box => box.scrollTop = 5000")
    table.get_by_role("button", name="roc_auc").dispatch_event("click")
    assert column(table, 0)[0] == "0"
    assert table.locator(".scroll").evaluate("box => box.scrollTop") == 0


def test_ranges_sort_by_their_numbers(open_report):
    age = np.repeat([-20, -7, 1, 7, 50, 200], 2)
    result = fastcm.evaluate({"label": [0, 1] * 6, "score": [0.2, 0.7] * 6, "age": age}, by="age:-10:-5:5:10:100")
    table = open_report(result).locator("#slices .listing")
    in_order = ["<-10", "-10 to -5", "-5 to 5", "5 to 10", "10 to 100", ">=100"]
    for order in (in_order, in_order[::-1]):
        table.get_by_role("button", name="age:").click()
        assert column(table, 0) == order


def test_keys_that_differ_by_inner_spaces_look_different(open_report):
    city = np.repeat(["New York", "New  York", "New   York"], 2)
    page = open_report(fastcm.evaluate(label=[0, 1] * 3, score=[0.2, 0.7] * 3, by={"city": city}))
    assert len(set(page.locator("#slices .listing td.name").all_inner_texts())) == 3


def test_a_long_table_can_be_filtered(open_report):
    shop = np.repeat([f"Shop {number}" for number in range(30)], 2)
    page = open_report(fastcm.evaluate(label=[0, 1] * 30, score=[0.2, 0.7] * 30, by={"shop": shop}))
    page.get_by_role("searchbox").fill("shop 2")
    found = page.locator("#slices .listing td.name:visible").all_inner_texts()
    assert sorted(found) == sorted({name for name in shop if name.startswith("Shop 2")})


def test_the_filter_takes_a_slice_as_the_page_writes_it(open_report):
    page = open_report(fastcm.evaluate(label=[0, 1] * 130, score=[0.2, 0.7] * 130, by={"store": np.arange(260) // 2}))
    page.get_by_role("searchbox").fill("store=12")
    assert page.locator("#slices .listing td.name:visible").all_inner_texts() == ["12"]


def test_a_finding_leads_to_its_slice(open_report):
    rng, store = np.random.default_rng(0), np.arange(20_000) % 50
    label = rng.random(20_000) < 0.5
    score = 1 / (1 + np.exp(-2 * rng.normal((2 * label - 1) * (store != 44))))
    page = open_report(fastcm.evaluate(label=label, score=score, by={"store": store}))
    page.get_by_role("link", name="store=44 is weak").click()
    assert 0 < page.locator(".found [data-slice='store=44']").bounding_box()["y"] < page.viewport_size["height"]


def test_the_worst_rows_sort_with_the_worst_first(binary, open_report):
    result = fastcm.evaluate(binary | {"paid": binary["shop"] * 1234.5678}, worst=5, keep="paid")
    for table, sign in zip(open_report(result).locator("#worst-rows .listing").all(), (-1, 1), strict=True):
        table.get_by_role("button", name="score").click()
        scores = list(map(read, column(table, 1)))
        assert scores == sorted(scores, key=lambda score: sign * score)
        assert all(re.fullmatch(r"[\d,]+(\.\d\d)?", text) for text in column(table, 0))


def test_the_calibration_table_stands_beside_its_plot(binary, open_report):
    result = fastcm.evaluate(binary, calibration=4)
    bands = open_report(result).locator("#bands")
    assert list(map(read, column(bands, 1))) == [band["rows"] for band in result.calibration_table]
    assert bands.locator("figure").bounding_box()["y"] == bands.locator(".panel").bounding_box()["y"]


def test_confused_pairs_show_both_directions(open_report):
    label, pred = np.r_[np.arange(30), [3] * 9, [7] * 4], np.r_[np.arange(30), [7] * 9, [3] * 4]
    table = open_report(fastcm.evaluate(label=label, pred=pred)).locator("#confusion .listing")
    first = table.locator("tbody tr").first.locator("td").all_inner_texts()
    assert first[:3] == ["3", "7", "9"] and "4" in first[3:]


def test_names_stay_text(open_report, tmp_path):
    names = ["</script><script>window.ran=1</script>", '"><b id=ran>', "{{ 7*7 }} &amp; <!--"]
    key = "<i id=ran>"
    path = tmp_path / "<u id=ran>.parquet"
    table = {"label": names * 3, "score": np.linspace(0, 1, 9), key: np.repeat(names, 3)}
    pq.write_table(pa.table(table), path)
    options = {"task": "binary", "positive": names[0], "by": key, "require_each": "roc_auc>=0.99"}
    page = open_report(fastcm.evaluate(path, **options))
    assert page.evaluate("window.ran === undefined")
    assert set(column(page.locator("#slices .listing"), 0)) == set(names)
    assert path.name in page.inner_text("#data")

    page = open_report(fastcm.evaluate(label=names, score=np.eye(3), classes=names))
    assert page.evaluate("window.ran === undefined")
    assert column(page.locator("#classes .listing"), 0) == names


def test_a_multiclass_matrix_has_the_truth_in_its_rows(class_scores, open_report):
    data = class_scores(4)
    page = open_report(fastcm.evaluate(**data))
    predicted_first = data["label"][data["score"].argmax(axis=1) == 0]
    assert list(map(read, column(page.locator(".matrix"), 1))) == list(np.bincount(predicted_first))
    assert page.locator("#slider").count() == 0


def test_a_multilabel_report_lists_each_label(open_report):
    rng = np.random.default_rng(3)
    score = rng.random((500, 3))
    label = (rng.random((500, 3)) < score).astype(int)
    page = open_report(fastcm.evaluate(label=label, score=score))
    assert list(map(read, column(page.locator("#classes .listing"), 1))) == list(label.sum(axis=0))


def test_a_comparison_overlays_the_models_and_shows_the_changes(binary, open_report):
    page = open_report(fastcm.compare(binary, baseline="score", candidate="weaker", by="country"))
    assert page.locator(".legend").first.locator("span").all_inner_texts() == ["baseline", "candidate"]
    changes = page.locator("#changes tr")
    assert read(changes.filter(has_text="roc_auc").locator("td").nth(3).inner_text()) < 0
    assert read(changes.filter(has_text="log_loss").locator("td").nth(3).inner_text()) > 0
    assert column(page.locator("#slices .listing"), 0) == ["DE", "FR", "US"]


def test_changes_since_an_earlier_state(binary, open_report, tmp_path):
    earlier = fastcm.evaluate(binary, score="weaker", by="country")
    earlier.save(tmp_path / "earlier.fcm")
    result = fastcm.evaluate(binary, by="country", against=tmp_path / "earlier.fcm")
    page = open_report(result)
    change = page.locator("#changes tr").filter(has_text="roc_auc").locator("td").nth(2).inner_text()
    assert read(change) == pytest.approx(result["roc_auc"] - earlier["roc_auc"], abs=5e-5)
    expected = [now["roc_auc"] - then["roc_auc"] for now, then in zip(result.slices, earlier.slices, strict=True)]
    assert list(map(read, column(page.locator("#slices .listing"), 3))) == pytest.approx(expected, abs=5e-5)
