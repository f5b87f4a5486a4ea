import gc
import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import fastcm
from fastcm.cli.commands import fastcm as commands
from support import binary, multiclass

K = np.array(["US", "DE", "<b>$x$"] * 400)
FIXTURES = Path(__file__).parents[1] / "fixtures"


def day(number, **options):
    """From day 9 on, the model is broken in one country."""
    y, p = binary(len(K), number)
    p = np.where((K == "DE") & (number >= 9), 1 - p, p)
    return fastcm.evaluate(label=y, score=p, by={"k": K}, tag={"day": f"03-{number:02}"}, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("states")
    for number in range(1, 12):
        day(number).save(folder / f"day{number}.fcm")
    return folder


def test_a_step_is_its_state_against_the_one_before(folder):
    options = {"ci": True, "at": "fpr<=0.1"}
    found = fastcm.trend(str(folder / "*.fcm"), **options).to_dict()
    assert (found["schema"], found["warnings"]) == (1, [])
    assert [step["name"] for step in found["steps"]] == [f"day{number}" for number in range(1, 12)]
    for step, alone in ((0, day(1, **options)), (9, day(10, against=day(9), **options))):
        # A trend's findings allow for all of its steps.
        assert found["steps"][step] | {"findings": []} == alone.to_dict() | {"name": f"day{step + 1}", "findings": []}


def test_names_and_order(folder, tmp_path):
    paths = [folder / "day2.fcm", folder / "day1.fcm"]
    assert [step.name for step in fastcm.trend(paths, name="day").steps] == ["03-02", "03-01"]
    with pytest.raises(fastcm.InputError, match=r"day2\.fcm has no such tag"):
        fastcm.trend(paths, name="model")
    assert [each["code"] for each in fastcm.trend(sorted(folder.iterdir())).warnings] == ["steps_out_of_order"]
    for name in "ab":
        day(1).save(tmp_path / name / "state.fcm")
    assert [step.name for step in fastcm.trend(str(tmp_path / "*/state.fcm")).steps] == ["a", "b"]


def test_the_command(folder, tmp_path, capsys):
    call = ["trend", str(folder / "*.fcm"), "--ci", "--name", "day"]
    outputs = ["--table", str(tmp_path / "t.csv"), "--report", str(tmp_path / "r.html")]
    assert commands.main([*call, *outputs, "--metrics", "auc,f1,drift.psi"], standalone_mode=False) == 0
    findings, _, steps = capsys.readouterr().out.partition("Steps")
    assert re.findall(r"^(03-\d\d) +1,200", steps, re.MULTILINE) == [f"03-{number:02}" for number in range(1, 12)]
    assert "* k=DE got worse at 03-09" in findings
    assert (tmp_path / "t.csv").read_text().startswith("step,by,slice")
    page = (tmp_path / "r.html").read_text()
    assert re.findall(r"<h3>(\S+) over time", page) == ["roc_auc", "f1", "drift.psi", "drift.ks", "rows"]
    assert (page.count("<td><svg"), "<b>$x$" in page) == (3 * 5, False)
    assert "Large dots mark findings" in page
    assert commands.main([*call, "--json"], standalone_mode=False) == 0
    assert json.loads(capsys.readouterr().out) == fastcm.trend(call[1], ci=True, name="day").to_dict()


def test_operating_points_and_gaps_are_drawn(folder):
    trend = fastcm.trend(str(folder / "day[123].fcm"), at="fpr<=0.1", metrics="recall,gap.f1")
    drawn = {axes.get_title("left"): list(axes.lines[0].get_ydata()) for axes in trend.plot().axes}
    assert drawn["recall[fpr<=0.1] over time"] == [step.operating_points[0]["recall"] for step in trend.steps]
    assert drawn["gap.f1 across k over time"] == [step.disparities[0]["gap"]["f1"] for step in trend.steps]
    assert f"{trend.steps[2].operating_points[0]['recall']:.4f}" in repr(trend)


@pytest.mark.parametrize("command", ["trend", "merge"])
def test_no_state_of_a_glob_is_overwritten(folder, tmp_path, command):
    (state := tmp_path / "day1").write_bytes((folder / "day1.fcm").read_bytes())
    with pytest.raises(fastcm.InputError, match="would overwrite"):
        commands.main([command, str(tmp_path / "day*"), "--table", str(state)], standalone_mode=False)


def test_steps_may_lack_labels_slices_or_tags():
    y, p = binary()
    steps = [
        day(1),
        fastcm.evaluate(label=y, score=p, threshold=0.4),
        fastcm.evaluate(score=p, no_label=True, threshold=0.4),
    ]
    trend = fastcm.trend(steps, at="max-f1", metrics="roc_auc")
    assert trend.steps[2].drift["psi"] == 0
    assert [each["code"] for each in trend.warnings] == ["baseline_differs"]
    assert set(trend.table()["day"].to_pylist()) == {"03-01", None}
    assert "roc_auc" in repr(trend)
    with pytest.raises(fastcm.InputError, match="not its bins"):
        trend.steps[0].curve()
    with pytest.raises(fastcm.InputError, match=r"result 2.*task"):
        fastcm.trend([steps[0], fastcm.evaluate(label=multiclass()[0], score=multiclass()[1])])


@pytest.mark.parametrize("kind", ["binary", "exact", "multiclass", "multilabel", "predictions"])
def test_states_of_the_release(kind):
    trend = fastcm.trend([FIXTURES / f"v1-{kind}.fcm", FIXTURES / f"v2-{kind}.fcm"])
    assert trend.steps[0].to_dict()["metrics"] == fastcm.merge(FIXTURES / f"v1-{kind}.fcm").to_dict()["metrics"]
    assert {delta["value"] for delta in trend.to_dict()["steps"][1]["delta"].values()} <= {0, None}
    assert "2 steps" in repr(trend)
    assert "2 steps" in trend._repr_html_()


def test_no_bins_are_kept(tmp_path):
    y, p = binary(50_000)
    fastcm.evaluate(label=y, score=p).save(path := tmp_path / "day.fcm")
    bins = fastcm.load(path).curve().num_rows * 32
    fastcm.trend([path] * 2)
    tracemalloc.start()
    gc.disable()
    try:
        trend = fastcm.trend([path] * 10, at="max-f1")
        held = tracemalloc.get_traced_memory()[0]
    finally:
        gc.enable()
        tracemalloc.stop()
    assert len(trend.steps) == 10
    assert held < bins


def test_slices_by_day_get_the_same_charts(tmp_path):
    (y, p), time = binary(len(K)), np.datetime64("2026-03-01") + np.arange(len(K)) % 5
    r = fastcm.evaluate(label=y, pred=p > 0.5, by={"time:day": time, ("time:day", "k"): (time, K)}, ci=True)
    [axes] = [axes for axes in r.plot().axes if axes.get_title("left") == "recall over time"]
    assert list(axes.lines[0].get_ydata()) == [part["recall"] for part in r.slices[:5]]
    assert (axes.get_xticklabels()[0].get_text(), len(axes.patches)) == ("2026-03-01", 1)
    r.report(tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("<td><svg") == 3 * 4
