"""Leaderboards, and comparisons of models with classes, as they are shown."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from click.testing import CliRunner

import fastcm
from fastcm.cli import commands
from fastcm.outputs.charts.gallery import chart_note, charts_of
from support import binary, multiclass, sigmoid

MARKUP = "<b>$x$\x1b[31m"


def scores(gains, rows=2000):
    y, p = binary(rows)
    rng, logit = np.random.default_rng(0), np.log(p / (1 - p))
    return {"label": y, "k": np.arange(rows) % 2} | {
        name: sigmoid(rng.normal(logit + gain * y, 0.3)) for name, gain in ({"old": 0} | gains).items()
    }


def board_of(gains, **options):
    return fastcm.compare(scores(gains), baseline="old", candidate=list(gains), **options)


def class_models(classes=4):
    y, old = multiclass(1200, classes)
    new = old * np.where((y[:, None] == np.arange(classes)) & (y[:, None] < 2), [4, 0.25, *[1] * (classes - 2)], 1)
    return {"label": y, "old": old, "new": new / new.sum(axis=1, keepdims=True)}


def rows_under(text, title):
    return [line.split() for line in text.split(title + "\n")[1].split("\n\n")[0].splitlines()]


def test_the_terminal_ranks_the_models_and_says_what_holds():
    board = board_of({"poor": -0.5, "same": 0, "fine": 0.5}, by="k", at="max-f1")
    text = repr(board)
    ranking = [row[0] for row in rows_under(text, "Ranking by roc_auc")[-4:]]
    assert (ranking[0], set(ranking[1:3]), ranking[3]) == ("fine", {"old", "same"}, "poor")
    assert re.findall(r"^\* (\w+) is (better|worse)", text, re.MULTILINE) == [("poor", "worse"), ("fine", "better")]
    by_slice = rows_under(text, "Change in roc_auc by k")
    assert f"{board.candidates[0].slices[1].delta['roc_auc']['value']:+.4f}" in next(
        row for row in by_slice if row[0] == "1"
    )
    assert max(map(len, text.splitlines())) <= 100
    assert "fine is better than old" in board._repr_html_()
    assert "Holm's p" in repr(board.candidates[0])


def test_models_have_no_rank_where_the_metric_is_undefined():
    data = scores({"a": 0.1, "b": 0.2}, rows=50)
    text = repr(fastcm.compare(data | {"label": 0 * data["label"]}, baseline="old", candidate=["a", "b"]))
    assert rows_under(text, "Ranking by roc_auc")[0][0] == "model"
    assert "Undefined roc_auc: " in text


def test_a_difference_that_correction_undoes_does_not_hold():
    data, names = scores({"new": 0.05}), ["new", "a", "b"]
    data |= {"a": data["old"], "b": data["old"]}
    level = 1 - 2 * fastcm.compare(data, baseline="old", candidate="new").delta["roc_auc"]["p_value"]
    board = fastcm.compare(data, baseline="old", candidate=names, confidence=level)
    assert board.candidates[0].delta["roc_auc"]["ci"][0] > 0
    assert [each for each in board.findings if each["kind"] == "better"] == []


def test_the_plots_overlay_the_curves_and_draw_each_interval():
    board = board_of({f"m{at}": at / 10 for at in range(9)})
    charts = {chart.title: chart for chart in charts_of(board._outcome)}
    assert list(charts["ROC"].legend.values()) == ["old", *(f"m{at}" for at in range(8, 1, -1))]
    assert "best 7" in chart_note(board._outcome)
    drawn = {line.label: line.x.tolist() for line in charts["Change in roc_auc"].traces}
    for each in board.candidates:
        delta = each.delta["roc_auc"]
        assert drawn[each.name] == delta["ci"]


def test_the_report_keeps_names_as_text(open_report):
    board = board_of({MARKUP: 0.5, "other": 0}, require="delta.roc_auc>-1")
    page = open_report(board)
    assert page.locator("#summary tbody td.name").first.text_content().startswith("<b>$x$")
    assert {"Change in roc_auc", "ROC"} <= set(page.locator("figure h3").all_text_contents())
    assert "\x1b" not in repr(board) + page.content()


@pytest.mark.parametrize("classes", [4, 30])
def test_the_classes_that_gained_and_lost_most_are_shown(classes):
    c = fastcm.compare(class_models(classes), baseline="old", candidate="new", at="max-f1")
    text = repr(c)
    listed = [row[0] for row in rows_under(text, "By class, as predicted") if row[0].isdigit() and row[1] != "of"]
    assert {"0", "1"} <= set(listed) and len(listed) == min(classes, 10)
    first = c.changed_confusions[0]
    expected = [str(first["actual"]), str(first["predicted"]), f"{first['delta']:+}"]
    assert rows_under(text, "Confusions that changed most")[1][:3] == expected
    assert "new against old" in text and "Operating points by class" in text
    assert "of class 1" in repr(c.classes[1])
    for line, side in zip(charts_of(c._outcome)[1].traces[1:], (c.baseline, c.candidate), strict=True):
        area = np.diff(line.x) @ (line.y[1:] + line.y[:-1]) / 2
        assert area == pytest.approx(side["roc_auc_macro"], abs=2e-3)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = {name: values.argmax(axis=1) if values.ndim > 1 else values for name, values in class_models().items()}
    pyarrow.csv.write_csv(pa.table(data), "p.csv")
    call = "compare p.csv --predictions --baseline old --candidate new --candidate label --require accuracy>=1 --json"
    run = CliRunner().invoke(
        commands.fastcm, [*call.split(), "--table", "t.csv", "--report", "r.html"], standalone_mode=False
    )
    board = json.loads(run.stdout)
    assert [entry["name"] for entry in board["candidates"]] == ["new", "label"]
    assert [(check["candidate"], check["verdict"]) for check in board["checks"]] == [("new", "fail"), ("label", "pass")]
    assert run.return_value == 1
    assert pyarrow.csv.read_csv("t.csv")["model"].unique().to_pylist() == ["new", "label"]
    assert "Confusions that changed most: new" in (tmp_path / "r.html").read_text()
