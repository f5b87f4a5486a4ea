import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import fastcm
from joins.dumps import dumps
from support import command

SCORES = {"id": ["a", "b", "c", "d"], "score": [0.9, 0.2, 0.7, 0.4]}
LABELS = {"id": ["d", "c", "b", "a"], "label": [0, 1, 0, 1]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"join": LABELS | {"id": list("dcca")}}, "stands twice .* 'c' in row 2 of .* and 'c' in row 3 of"),
        ({"join": iter([LABELS, LABELS])}, r"stands twice in the batches: row \d of the batches and row \d"),
        ({"join": LABELS | {"id": list("DCBA")}, "absent_label": 0}, "No key .* with 'a' in row 1 .* and 'D' in"),
        ({"join": LABELS | {"id": list("dcbx")}}, r"row 1 \(no match in the arrays\) is null.* absent_label=0"),
        ({"join": LABELS | {"id": [1.5, 2, 3, 4]}}, "row 1 is 1.5, which is not an id. on="),
        ({"join": LABELS, "on": "key"}, "no column 'key'"),
        ({"join": LABELS, "label": "joined.y"}, "no column 'y'"),
        ({"join": LABELS, "by": "shop"}, "no column 'shop'"),
        ({"join": LABELS, "on": None}, "join= needs on="),
        ({}, "on= needs join="),
        ({"join": LABELS, "flatten": True}, "cannot go with flatten=True"),
        ({"join": LABELS, "class_axis": 1}, "cannot go with class_axis="),
        ({"join": [LABELS, LABELS]}, "a name of its own"),
        ({"join": {"x": LABELS, "y": LABELS}}, "Name one of 'x.label', 'y.label'"),
        ({"join": {"x": LABELS, "y": SCORES}}, "'y' gives no column that is in use"),
        ({"join": LABELS, "label": "id", "by": "label", "absent_label": 0}, "needs a label from a joined source"),
        ({"join": LABELS, "where": "label=yes"}, "The joined column 'label': it holds numbers"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.evaluate(SCORES, **{"on": "id"} | options)


@pytest.mark.parametrize(
    ("row", "message"),
    [("b,7,1", "'label', row 3 has the label 7"), ("b,0,-1", "'w', row 3 has"), ("b,0,x", "'w', row 3: ")],
)
def test_an_error_in_a_joined_value_names_its_own_file(row, message, tmp_path):
    (late := tmp_path / "late.csv").write_text(f"id,label,w\nd,0,1\nc,1,1\n{row}\na,1,1\n")
    with pytest.raises(fastcm.InputError, match=f"late.csv, column {message}"):
        fastcm.evaluate(SCORES | {"id": list("dcab")}, join=late, on="id", weight="late.w")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    for name, frame in zip(("scores", "labels"), dumps(rows=100_000), strict=True):
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder


def test_an_output_does_not_replace_a_joined_file(folder):
    run = command("eval", "scores.csv", "--join=y=labels.csv", "--on=id", "--table=labels.csv", cwd=folder)
    assert (run.returncode, "which is an input" in run.stderr) == (2, True)


def test_a_full_disk_leaves_no_file(folder, tmp_path):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    call = "eval", "scores.csv", "--join=labels.csv", "--on=id", "--drop-missing"
    run = command(*call, cwd=folder, env={"TMPDIR": str(tmp_path)}, preexec_fn=fill)
    assert (run.returncode, "Set TMPDIR" in run.stderr, os.listdir(tmp_path)) == (2, True, [])


@pytest.mark.skipif(sys.platform != "linux", reason="It looks at the process's open files")
def test_ctrl_c_leaves_no_file(folder, tmp_path):
    def has_a_file():
        return (
            str(tmp_path) in subprocess.run(["ls", "-l", f"/proc/{run.pid}/fd"], capture_output=True, text=True).stdout
        )

    call = [sys.executable, "-m", "fastcm", "eval", "-", "--join=labels.csv", "--on=id", "--label=labels.label"]
    with subprocess.Popen(call, stdin=subprocess.PIPE, cwd=folder, env=os.environ | {"TMPDIR": str(tmp_path)}) as run:
        while run.poll() is None and not has_a_file():
            time.sleep(0.02)
        run.send_signal(signal.SIGINT)
        assert (run.wait(60), os.listdir(tmp_path)) == (130, [])


@pytest.mark.parametrize(
    "options", [{"threshold": 0.7}, {"at": "threshold=0.7"}, {"where": "p>=0.7"}, {"where": "p=0.7"}, {"by": "p:0.7"}]
)
def test_widening_never_moves_a_value_off_a_cut(options):
    def joined(narrow, wide_type):
        parts = [{"id": [0, 1], "p": np.float32([narrow, 0.2])}, {"id": [2, 3], "p": np.array([0.7, 0.1], wide_type)}]
        return fastcm.evaluate({"id": [0, 1, 2, 3], "label": [1, 0, 1, 0]}, "p", join={"x": parts}, on="id", **options)

    with pytest.raises(fastcm.InputError, match=r"'p' is float32 only in some of its rows, and their 0\.7 would"):
        joined(0.7, "f8")
    assert joined(0.7, "f4")["tp"] == 2
    assert joined(0.8, "f8")["tp"] == 2 - (options.get("where") == "p=0.7")
