import datetime
import json
import pickle
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fastcm
from support import binary, multiclass


def expected(rows, most, threshold=0.5, sign=1):
    found = []
    for kind, label, way in (("false_positive", 0, -sign), ("false_negative", 1, sign)):
        wrong = [row for row in rows if row["label"] == label != (sign * row["score"] >= sign * threshold)]
        wrong.sort(key=lambda row: (way * row["score"], row["file"], row["row"]))
        found += [{"kind": kind} | row for row in wrong[:most]]
    return found


@pytest.mark.parametrize("digits", [1, None])
@pytest.mark.parametrize("most", [1, 30, 10_000])
def test_against_a_sort_of_all_rows(tmp_path, digits, most):
    rows = []
    for number in range(3):
        (y, p), path = binary(900, number, digits), tmp_path / f"{number}.parquet"
        ids, w = [f"id {number}-{at}" if at % 7 else None for at in range(900)], np.arange(900) % 5
        pq.write_table(pa.table({"label": y, "score": p, "id": ids, "w": w}), path, row_group_size=200)
        rows += [
            {"file": str(path), "row": at + 1, "label": y[at], "score": p[at], "keep": {"id": ids[at], "w": w[at]}}
            for at in range(900)
            if w[at] not in (0, 2)
        ]
    options = {"worst": most, "keep": ["id", "w"], "weight": "w", "where": "w!=2", "by": "w"}
    assert fastcm.evaluate(tmp_path, threads=1, **options).worst_rows == expected(rows, most)
    backwards = sorted(tmp_path.iterdir(), reverse=True)
    found = fastcm.evaluate(backwards, direction="lower", threshold=0.3, threads=3, **options).to_dict()
    assert found["worst_rows"] == expected(rows, most, 0.3, -1)


def test_rows_are_numbered_through_a_long_table():
    y, p = binary(1_200_000, dtype=np.float32)
    result = fastcm.evaluate(label=y, score=p, worst=20, keep={"at": np.arange(len(y))})
    negatives, positives = np.flatnonzero(y == 0), np.flatnonzero(y == 1)
    places = [
        *negatives[np.argsort(-p[negatives], kind="stable")[:20]],
        *positives[p[positives].argsort(kind="stable")[:20]],
    ]
    assert [(row["row"] - 1, row["keep"]["at"]) for row in result.worst_rows] == list(zip(places, places, strict=True))


@pytest.mark.parametrize("logits", [False, True])
def test_the_wrong_rows_of_a_multiclass_task(logits):
    y, p = multiclass()
    result = fastcm.evaluate(
        label=y, score=np.log(p) + 3 if logits else p, logits=logits, worst=7, class_names="a,b,c,d"
    )
    wrong = sorted(np.flatnonzero(p.argmax(axis=1) != y), key=lambda at: p[at, y[at]])[:7]
    assert [(row["row"], row["label"], row["pred"], row["score"]) for row in result.worst_rows] == [
        (at + 1, "abcd"[y[at]], "abcd"[p[at].argmax()], pytest.approx(p[at, y[at]])) for at in wrong
    ]


def test_predictions_decide_and_kept_values_are_as_stored(tmp_path):
    keep = {
        "day": [datetime.date(2026, 1, 2)] * 2,
        "big": [2**62 + 1] * 2,
        "text": ["<b>\x1b"] * 2,
        "list": [[1.5, None], []],
    }
    table = pa.table({"label": ["ok", "fraud"], "score": [0.2, np.inf], "pred": ["fraud", "fraud"], **keep})
    result = fastcm.evaluate(table, score="score", pred="pred", positive="fraud", worst=5, keep=list(keep))
    [row] = result.to_dict()["worst_rows"]
    assert (row["kind"], row["label"], row["score"]) == ("false_positive", "ok", 0.2)
    assert row["keep"] == {"day": "2026-01-02", "big": 2**62 + 1, "text": "<b>\x1b", "list": [1.5, None]}
    assert "<b>\\x1b" in repr(result) and "&lt;b&gt;\\x1b" in result._repr_html_()


def test_kept_values_are_alike_in_every_format(tmp_path):
    columns = {"label": [0, 0], "score": [0.9, 0.8], "id": [7, None], "code": ["007", "NA"], "paid": [1.5, 20.25]}
    table = pa.table(columns | {"day": [datetime.date(2026, 1, 2), None]})
    pq.write_table(table, tmp_path / "a.parquet")
    pyarrow.csv.write_csv(table, tmp_path / "a.csv")
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(row, default=str) for row in table.to_pylist()))
    for source in (table, table.to_pandas(), *tmp_path.iterdir()):
        rows = fastcm.evaluate(source, worst=2, keep="id,code,paid,day", by="code").worst_rows
        assert [row["keep"] for row in rows] == [
            {"id": 7, "code": "007", "paid": 1.5, "day": "2026-01-02"},
            {"id": None, "code": "NA", "paid": 20.25, "day": None},
        ], source


def test_a_pickle_keeps_them_and_a_state_does_not(tmp_path):
    y, p = binary()
    result = fastcm.evaluate(label=y, score=p, worst=3)
    assert len(result.worst_rows) == 6 and pickle.loads(pickle.dumps(result)).worst_rows == result.worst_rows
    result.save(tmp_path / "a.fcm")
    with zipfile.ZipFile(tmp_path / "a.fcm") as archive:
        assert not any("worst" in name for name in archive.namelist())
    assert "worst_rows" not in fastcm.merge([result, fastcm.evaluate(label=y, score=p, worst=4)]).to_dict()


def test_each_compared_model_has_its_own():
    y, p = binary()
    compared = fastcm.compare(label=y, baseline=p, candidate=1 - p, worst=3)
    assert compared.to_dict()["candidate"]["worst_rows"] == fastcm.evaluate(label=y, score=1 - p, worst=3).worst_rows
    assert "Worst false positives: baseline" in repr(compared)


def test_refusals():
    for call, said in (
        (lambda: fastcm.evaluate("absent.parquet", keep="id"), "needs worst="),
        (lambda: fastcm.evaluate(label=[0, 1], pred=[0, 1], worst=1), "worst= needs scores"),
        (lambda: fastcm.Evaluator(worst=1), "no file"),
    ):
        with pytest.raises(fastcm.InputError, match=said):
            call()
