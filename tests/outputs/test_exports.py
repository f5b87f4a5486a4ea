import csv
import datetime
import json
import re

import junitparser
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import fastcm
from fastcm.cli.commands import fastcm as commands
from support import binary, multiclass

Y, P = binary(700)
TEXTS = ["US", 'say "hi" \\n', "two\nlines\r", "<a>&]]>\x1b\x01\uffff", "=1+1", "", "é/../,{}"]
K = {"the key": np.array(TEXTS * 100, object)}
TAGS = {"model": 'v"2"\n', "class": "a", '=odd,\n"key"': "x"}


def samples(path):
    families = list(text_string_to_metric_families(path.read_bytes().decode()))
    assert {family.type for family in families} == {"gauge"}
    found = [sample for family in families for sample in family.samples]
    assert len({(sample.name, *sample.labels.items()) for sample in found}) == len(found)
    return found


def cases(path):
    [suite] = junitparser.JUnitXml.fromfile(str(path))
    return suite, list(suite)


def test_prometheus_reads_back_every_value_and_text(tmp_path):
    r = fastcm.evaluate(label=Y, score=P, by=K, tag=TAGS, at="max-f1", require="f1>1")
    r.prometheus(tmp_path / "m.prom")
    found = samples(tmp_path / "m.prom")
    aucs = {sample.labels.get("the_key"): sample.value for sample in found if sample.name == "fastcm_roc_auc"}
    assert aucs == {None: r["roc_auc"]} | {part.by["the key"] or '""': part["roc_auc"] for part in r.slices}
    assert {sample.labels["model"] for sample in found} == {TAGS["model"]}
    [gap] = [sample for sample in found if sample.name == "fastcm_gap_recall"]
    assert (gap.labels["across"], gap.value) == ("the key", r.disparities[0]["gap"]["recall"])
    assert [each.value for each in found if each.name == "fastcm_checks"] == [0, 1, 0]


def test_classes_and_candidates_are_labels(tmp_path):
    y, p = multiclass()
    r = fastcm.evaluate(label=y, score=p, tag={"class": "mine"})
    r.prometheus(path := tmp_path / "m.prom")
    assert [(each.labels, each.value) for each in samples(path) if each.name == "fastcm_f1"] == [
        ({"class": str(part.class_), "tag_class": "mine"}, part["f1"]) for part in r.classes
    ]
    board = fastcm.compare(label=Y, baseline=P, candidate=[P**2, 1 - P], by=K, require="f1>0.3", tag={"model": "m"})
    board.prometheus(path)
    deltas = [each for each in samples(path) if each.name == "fastcm_delta_f1" and "the_key" not in each.labels]
    assert [(each.labels["model"], each.value) for each in deltas] == [
        (each.name, each.delta["f1"]["value"]) for each in board.candidates
    ]
    board.junit(path := tmp_path / "checks.xml")
    assert len({case.name for case in cases(path)[1]}) == 2
    assert {"model", "tag_model", "verdict"} <= set(board.table().column_names)
    assert board.flat()["baseline/f1"] == board.baseline["f1"]


def test_junit_has_a_case_for_each_check(tmp_path):
    r = fastcm.evaluate(
        label=Y,
        score=P,
        by=K,
        ci=True,
        require=["gap.prevalence<=1", f"f1>={fastcm.evaluate(label=Y, score=P)['f1']}"],
        require_each="f1>1",
        tag=TAGS,
    )
    r.junit(tmp_path / "checks.xml")
    suite, found = cases(tmp_path / "checks.xml")
    assert (suite.tests, suite.failures, suite.skipped) == (9, 7, 1)
    assert [(case.is_passed, case.is_skipped) for case in found[:3]] == [(True, False), (False, True), (False, False)]
    assert len({case.name for case in found}) == len(r.table()["verdict"].drop_null()) == 9
    assert [case.result[0].message for case in found[1:3]] == [check["message"] for check in r.checks[1:3]]
    assert any(r"<a>&]]>\x1b\x01\uffff" in case.name for case in found)


def test_flat_names_are_plain_and_values_defined():
    r = fastcm.evaluate(label=Y * (K["the key"] != "US"), score=P, by=K)
    flat = r.flat()
    assert (flat["roc_auc"], flat["the key/US/accuracy"]) == (r["roc_auc"], r.slice({"the key": "US"})["accuracy"])
    assert "the key/US/roc_auc" not in flat
    assert sum("/gap." not in name and "/ratio." not in name for name in flat) == sum(
        len(part.metrics) - len(part.undefined) for part in (r, *r.slices)
    )
    assert all(re.fullmatch(r"[\w.: /-]+", name) and "/../" not in name for name in flat)


def test_the_command_writes_them_all_and_a_merge_keeps_shared_tags(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for day in "12":
        fastcm.evaluate(label=Y, score=P, by=K, tag=TAGS | {"day": day}).save(f"{day}.fcm")
    assert fastcm.load("1.fcm", tag={"class": "b"}).tags == TAGS | {"day": "1", "class": "b"}
    call = ["merge", "*.fcm", "--tag", "week=a=b", "--require-each", "rows>200", "--json", "--table", "t.csv"]
    assert commands.main([*call, "--junit", "j.xml", "--prometheus", "m.prom"], standalone_mode=False) == 1
    assert json.loads(capsys.readouterr().out)["tags"] == TAGS | {"week": "a=b"}
    assert cases(tmp_path / "j.xml")[0].failures == 7
    assert samples(tmp_path / "m.prom")[0].labels["week"] == "a=b"
    with open("t.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0].items())[-4:] == [
        ("model", 'v"2"\n'),
        ("tag_class", "a"),
        ('\'=odd,\n"key"', "x"),
        ("week", "a=b"),
    ]
    assert {(row["by"], row["rows"]) for row in rows} == {("", "1400"), ("the key", "200"), ("the key", "")}
    assert [(row["metric"], row["verdict"]) for row in rows if row["verdict"]] == [("rows>200", "fail")] * 7


@pytest.mark.parametrize("tag", ["model", "=v2", {"model": None}, ["a=1", "a=2"]])
def test_a_bad_tag_is_refused(tag):
    with pytest.raises(fastcm.InputError, match="tag="):
        fastcm.evaluate("no such file", tag=tag)


def test_a_slice_by_its_keys():
    n, time = np.arange(700) % 2, np.datetime64("2026-03-01") + np.arange(700) % 3
    r = fastcm.evaluate(label=Y, score=P, by={"n": n, ("n", "time:day"): (n, time)})
    assert r.slice(n=1).to_dict() == r.slices[1].to_dict()
    assert r.slice({"time:day": datetime.date(2026, 3, 2)}, n=0).by == {"n": 0, "time:day": "2026-03-02"}
    with pytest.raises(KeyError, match="No slice has n=2"):
        r.slice(n=2)
    with pytest.raises(KeyError, match="sliced by 'n', 'n,time:day'"):
        r.slice(country="US")


def test_an_evaluator_starts_again_with_its_options():
    ev = fastcm.Evaluator(threshold=0.3, require="rows>=700")
    ev.update(label=np.where(Y, 1, -1), score=P)
    first = ev.result()
    ev.reset()
    with pytest.raises(fastcm.InputError, match="no rows"):
        ev.result()
    ev.update(label=Y[:100], score=P[:100])
    assert (
        ev.result().to_dict()
        == fastcm.evaluate(label=Y[:100], score=P[:100], threshold=0.3, require="rows>=700").to_dict()
    )
    assert first.rows["evaluated"] == 700


def test_flat_names_keep_within_mlflows_limits():
    keys = {"page": np.array(["東京" * 200, "東京" * 201, "a:b"])[np.arange(len(Y)) % 3], "p:0.5": P}
    r = fastcm.evaluate(label=Y, score=P, by=keys, metrics="f1")
    assert all(len(name) <= 250 and ":" not in name for name in r.flat())
    assert list(r.flat().values())[:6] == [part["f1"] for part in (r, *r.slices)]


@pytest.mark.parametrize(("output", "name"), [("report", "r.md"), ("junit", "j.html"), ("save", "s.JSON")])
def test_an_ending_of_another_format_is_refused(tmp_path, output, name):
    with pytest.raises(fastcm.InputError, match="End the name with"):
        getattr(fastcm.evaluate(label=Y, score=P), output)(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_candidate_named_baseline_does_not_take_the_baselines_place(tmp_path):
    data = {"label": Y, "live": P, "baseline": 1 - P, "new": P**2}
    board = fastcm.compare(data, baseline="live", candidate=["baseline", "new"], metrics="roc_auc")
    expected = {"live": board.baseline["roc_auc"]} | {own.name: own.candidate["roc_auc"] for own in board.candidates}
    board.prometheus(path := tmp_path / "board.prom")
    gauges = next(own for own in text_string_to_metric_families(path.read_text()) if own.name == "fastcm_roc_auc")
    assert {sample.labels["model"]: sample.value for sample in gauges.samples} == expected
    assert {name: board.flat()[f"{name}/roc_auc"] for name in expected} == expected
