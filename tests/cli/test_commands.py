import csv
import json
import resource
import signal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from support import binary, command, python


@pytest.fixture
def dump(tmp_path, monkeypatch):
    y, p = binary(3000, dtype="f4")
    k = np.array(["=1+1", "-1", "@x", "plain"])[np.arange(3000) % 4]
    pq.write_table(pa.table({"label": y, "score": p, "new": p**2, "k": k}), tmp_path / "preds.parquet")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "preds.parquet"


def test_every_output_is_written_even_when_a_rule_fails(dump):
    outputs = ["--save", "out/s.fcm", "--table", "t.csv", "--curve", "c.parquet", "--report", "r.html"]
    run = command("eval", dump, "--by", "k", "--at", "max-f1", "--require", "roc_auc>=0.99", "--json", *outputs)
    expected = fastcm.evaluate(dump, by="k", at="max-f1", require="roc_auc>=0.99")
    assert run.returncode == 1
    assert json.loads(run.stdout) == expected.to_dict()
    assert fastcm.load("out/s.fcm").metrics == expected.metrics
    assert pq.read_table("c.parquet").equals(expected.curve())
    assert "roc_auc" in (dump.parent / "r.html").read_text()
    with open("t.csv") as file:
        rows = list(csv.DictReader(file))
    assert {row["slice"] for row in rows} == {"", "'=1+1", "-1", "'@x", "plain"}
    assert [float(row["value"]) for row in rows] == expected.table()["value"].to_pylist()


def test_the_default_output_fits_one_screen_and_warnings_go_to_stderr(dump):
    run = command("eval", dump, "--threshold", "1", "--threshold", "2")
    assert run.returncode == 0
    assert len(run.stdout.splitlines()) <= 24
    assert "3,000 rows" in run.stdout
    assert "suits these scores badly" in run.stdout
    assert "--threshold" in run.stderr
    assert "--threshold" not in run.stdout


def test_merge_answers_new_questions_without_the_scan(dump):
    fastcm.evaluate(dump, by="k").save("s.fcm")
    arguments = ["merge", "s.fcm", "--at", "fpr<=0.1", "--require", "precision[precision>=2]>0"]
    assert command(*arguments).returncode == 2
    arguments[-1:] = ["roc_auc>=0.5", "--ci", "--table", "t.parquet", "--report", "r.html", "--save", "s.fcm", "--json"]
    run = python("-X", "importtime", "-m", "fastcm", *arguments)
    assert run.returncode == 0
    assert " numpy\n" in run.stderr
    assert " fastcm.scan\n" not in run.stderr and " fastcm.sources\n" not in run.stderr
    assert json.loads(run.stdout)["operating_points"][0]["rule"] == "fpr<=0.1"


def test_help_and_eval_import_only_what_they_need(dump):
    imported = python("-X", "importtime", "-m", "fastcm", "eval", "--help").stderr
    assert "click" in imported
    assert "numpy" not in imported
    imported = python("-X", "importtime", "-m", "fastcm", "eval", dump).stderr
    assert not [name for name in ("pandas", "matplotlib", "sklearn", "polars") if f" {name}\n" in imported]


def test_compare_from_standard_input_can_be_undecided():
    y, p = binary(200)
    text = "label,a,b\n" + "".join(f"{label},{a},{b}\n" for label, a, b in zip(y, p, p.round(1), strict=True))
    run = command(
        "compare",
        "-",
        "--baseline",
        "a",
        "--candidate",
        "b",
        "--ci",
        "--require",
        "delta.brier<=0",
        "--json",
        input=text,
    )
    assert run.returncode == 3
    assert json.loads(run.stdout)["baseline"]["rows"]["evaluated"] == 200


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["eval", "absent.parquet"], "absent.parquet"),
        (["eval", "preds.parquet", "--score", "scor"], "Did you mean 'score'"),
        (["eval", "preds.parquet", "--treshold", "1"], "--threshold"),
        (["eval", "preds.parquet", "--bins", "many"], "--bins"),
        (["eval", "preds.parquet", "--table", "preds.parquet"], "overwrite"),
        (["eval", ".", "--table", "preds.parquet"], "overwrite"),
        (["eval", "preds.parquet", "--table", "x.csv", "--curve", "x.csv"], "same file"),
        (["eval", "preds.parquet", "--label", "\x1b[2J"], "[2J"),
        (["merge", "preds.parquet"], "not a state"),
        (["metrics", "recal"], "Did you mean 'recall'"),
    ],
)
def test_a_bad_call_exits_2_with_one_message_and_no_number(dump, arguments, words):
    before = dump.read_bytes()
    run = command(*arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert words in run.stderr
    assert "\x1b" not in run.stderr
    assert dump.read_bytes() == before


def test_a_write_that_fails_harms_no_earlier_file(dump):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    fastcm.evaluate(dump, where="k=plain").save("s.fcm")
    before = {path: path.read_bytes() for path in dump.parent.iterdir()}
    run = command(
        "merge",
        "s.fcm",
        "--save",
        "s.fcm",
        "--report",
        "r.html",
        "--curve",
        "c.csv",
        "--beta",
        2,
        preexec_fn=fill_the_disk,
    )
    assert run.returncode == 2
    assert "Cannot write" in run.stderr
    assert {path: path.read_bytes() for path in dump.parent.iterdir()} == before


KILLED_WHILE_SAVING = """
import os, signal, numpy, fastcm
result = fastcm.evaluate("preds.parquet")
numpy.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
result.save("s.fcm")
"""


def test_a_run_killed_while_it_saves_leaves_the_earlier_state(dump):
    fastcm.evaluate(dump, where="k=plain").save("s.fcm")
    assert python("-c", KILLED_WHILE_SAVING).returncode == -signal.SIGKILL
    assert fastcm.merge("*.fcm").rows["evaluated"] == 750
    [draft] = set(dump.parent.iterdir()) - {dump, dump.parent / "s.fcm"}
    with pytest.raises(fastcm.InputError, match="damaged"):
        fastcm.load(draft)
