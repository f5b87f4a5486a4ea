import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

import fastcm
from fastcm.cli.inspection import inspect_sources
from sources.reading import read, refusal, saved

RNG = np.random.default_rng(0)
Y, P = RNG.integers(0, 3, 60), RNG.dirichlet([1] * 3, 60)
NAMES = ["eel", "cat", "dog"]


def outputs(names, scores=P, field="score"):
    return [[{"label": names[at], field: row[at]} for at in np.argsort(row)[::-1].tolist()] for row in scores.tolist()]


def forms(tmp_path, label, out):
    records = [{"label": y, "out": each} for y, each in zip(label, out, strict=True)]
    table = pa.Table.from_pylist(records)
    yield from (table, table.to_pandas(), pd.DataFrame(records), saved(tmp_path / "a.parquet", table))
    yield saved(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)))
    pd.DataFrame(records).to_csv(tmp_path / "a.csv")
    yield tmp_path / "a.csv"


@pytest.mark.parametrize(
    ("names", "are_numbered", "options"),
    [
        (NAMES, False, {}),
        (NAMES, False, {"classes": NAMES}),
        (NAMES, True, {"class_names": NAMES}),
        ([0, 1, 2], True, {}),
        (["0", "1", "2"], True, {}),
        (["LABEL_0", "LABEL_1", "LABEL_2"], True, {}),
        (["LABEL_0", "LABEL_1", "LABEL_2"], False, {}),
    ],
)
def test_scores_are_matched_by_label(tmp_path, names, are_numbered, options):
    label = Y.tolist() if are_numbered else [names[y] for y in Y]
    for source in forms(tmp_path, label, outputs(names)):
        result = fastcm.evaluate(source, score="out", **options)
        assert result["accuracy"] == pytest.approx(metrics.accuracy_score(Y, P.argmax(axis=1)))
        assert result["log_loss"] == pytest.approx(metrics.log_loss(Y, P))


def test_two_classes():
    y, p = (Y == 0).astype(int), P[:, 0]
    names = ["OK", "FRAUD"]
    rows = {"y": y, "name": np.array(names)[y], "out": outputs(names, np.c_[1 - p, p], "prob")}
    for options in (
        {"label": "name", "score": "out", "positive": "FRAUD"},
        {"label": "y", "score": "out", "class_names": names},
        {"label": "y", "score": "out[FRAUD]"},
    ):
        assert fastcm.evaluate(rows, **options)["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    for options in ({}, {"positive": "FRAUD"}):
        with pytest.raises(fastcm.InputError, match="class_names="):
            fastcm.evaluate(rows, label="y", score="out", **options)


def test_several_labels_a_row():
    truth = RNG.integers(0, 2, P.shape)
    rows = {"y": truth, "out": outputs(NAMES)} | dict(zip(NAMES, truth.T, strict=True))
    for options in ({"label": "y", "classes": NAMES}, {"label": NAMES}):
        result = fastcm.evaluate(rows, score="out", **options)
        assert result["f1_macro"] == pytest.approx(metrics.f1_score(truth, P >= 0.5, average="macro"))
    with pytest.raises(fastcm.InputError, match="order with classes="):
        fastcm.evaluate(rows, label="y", score="out")


def test_every_row_and_file_needs_every_class(tmp_path):
    out = outputs(NAMES)
    for source in forms(tmp_path, Y.tolist(), [each[:2] for each in out]):
        assert "top_k=None" in refusal(source, "out:number")
    assert "row 2" in refusal({"out": [out[0], [out[1][0]] * 3]}, "out:number")
    assert "COL[0].score" in refusal({"out": [[{"label": "a", "score": 1}]]}, "out:number")
    parts = [{"label": ["cat"] * 60, "out": outputs(names)} for names in (NAMES, ["fox", "cat", "dog"])]
    with pytest.raises(fastcm.InputError, match="fox"):
        fastcm.evaluate(parts, score="out")


def test_a_field_of_one_element(tmp_path):
    out = [*outputs(NAMES)[:2], None, outputs(NAMES)[3][:1]]
    best = [each and each[0]["score"] for each in out]
    for source in forms(tmp_path, [0] * 4, out):
        assert read(source, "out[0].score:number", "out[0].label") == [
            best,
            [each and each[0]["label"] for each in out],
        ]
        assert "row 4: the list has 1 element" in refusal(source, "out[1].score:number")
        assert "Did you mean 'score'" in refusal(source, "out[0].scor:number")
    for source in forms(tmp_path, [0] * 3, out[:3]):
        assert read(source, "out[dog]:number") == [P[0, 2], P[1, 2], None]
        assert "no score of 1" in refusal(source, "out[1]:number")


def test_inspect_suggests_such_a_column(tmp_path, capsys):
    path = saved(tmp_path / "a.parquet", {"label": [NAMES[y] for y in Y], "out": outputs(NAMES)})
    inspect_sources([str(path)], {}, as_json=True)
    assert json.loads(capsys.readouterr().out)["command"].endswith("--label label --score out")


def test_a_list_for_each_token():
    out = outputs([0, 1, 2])
    rows = pa.table({"label": [Y[:7], Y[7:]], "out": [out[:7], out[7:]]})
    assert fastcm.evaluate(rows, score="out", flatten=True)["log_loss"] == pytest.approx(metrics.log_loss(Y, P))
