"""Files that other programs wrote, against scikit-learn on the same rows."""

import json

import pandas as pd
import pytest
from sklearn import metrics as sk

import fastcm
import oracles
from support import assert_metrics, command


def test_yardstick_four_classes(public_data):
    path, classes = public_data / "yardstick" / "hpc_cv.csv", ["F", "L", "M", "VF"]
    frame = pd.read_csv(path)
    expected = {
        "roc_auc_macro": sk.roc_auc_score(frame.obs, frame[classes], multi_class="ovr"),
        "mcc": sk.matthews_corrcoef(frame.obs, frame[classes].idxmax(axis=1)),
    }
    assert_metrics(fastcm.evaluate(path, label="obs", score=classes), expected)


def test_the_nightly_job_on_a_spark_folder(public_data, tmp_path):
    folder = public_data / "spark" / "hive_nightly"
    days, against = sorted(folder.glob("date=*")), []
    for number, day in enumerate(days):
        state = tmp_path / f"{number}.fcm"
        run = command(
            "eval", day, "--score", "champion", "--drop-missing", "--by", "country", "--save", state, *against
        )
        assert run.returncode == 0, run.stderr
        against = ["--against", state, "--require", "delta.roc_auc>=-0.5"]
    gate = ["--require-each", "roc_auc>=0.5", "--min-rows", 200]
    run = command(
        "merge", tmp_path / "*.fcm", "--at", "precision>=0.9", *gate, "--report", tmp_path / "week.html", "--json"
    )
    assert (run.returncode, len(days) > 1) == (0, True)
    frame = pd.concat(map(pd.read_parquet, folder.rglob("part*.parquet"))).dropna(subset=["label", "champion"])
    found = json.loads(run.stdout)["metrics"]
    for name, expected in oracles.ranking_metrics(frame.label.astype(int), frame.champion).items():
        assert found[name] == pytest.approx(expected, abs=1e-12)
