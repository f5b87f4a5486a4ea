import json
import shlex

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from fastcm.cli.inspection import inspect_sources
from fastcm.errors import InputError
from fastcm.sources import text
from sources.reading import saved


@pytest.fixture
def inspected(capsys):
    def run(source, as_json=True, encoding=None, names=None):
        inspect_sources([str(source)], {"encoding": encoding, "names": names}, as_json)
        output = capsys.readouterr().out
        return json.loads(output) if as_json else output

    return run


def test_an_empty_json_array(tmp_path, inspected):
    found = inspected(saved(tmp_path / "a.json", "[]"))
    assert (found["rows"], found["columns"]) == (0, [])
    saved(tmp_path / "b.json", '[{"label": 1, "score": 0.5}]')
    assert inspected(tmp_path)["rows"] == 1


def test_a_folder_whose_parts_drifted(tmp_path, inspected):
    usual = {"id": [1, 2], "clicked": [True, False], "out": [{"prob": 0.5}] * 2, "w": [1.0, 2.0]}
    paths = [saved(tmp_path / f"my dump/day={day}/a.parquet", usual) for day in (2, 3)]
    paths.append(saved(tmp_path / "my dump/day=1/a.parquet", {"id": [1], "out": [{"prob": 0.5}], "w": np.float32([1])}))
    found = inspected(tmp_path / "my dump")
    assert (found["files"], found["rows"], found["bytes"]) == (3, 5, sum(path.stat().st_size for path in paths))
    assert found["partitions"] == {"day": ["1", "2", "3"]}
    assert found["differing"] == [
        {"file": str(paths[2]), "differences": ["lacks clicked", "w is float32, not float64"]}
    ]
    assert shlex.split(found["command"])[2:] == [str(tmp_path / "my dump"), "--label", "clicked", "--score", "out.prob"]
    assert "3 files (Parquet), 5 rows" in inspected(tmp_path / "my dump", as_json=False)


def test_damaged_pages_are_left_to_the_evaluation(tmp_path, inspected):
    path = saved(tmp_path / "a.parquet", {"score": np.arange(1000.0)})
    content = path.read_bytes()
    saved(path, content[:4] + bytes(2000) + content[2004:])
    assert inspected(path)["rows"] == 1000
    with pytest.raises(InputError, match=r"a\.parquet is damaged"):
        inspected(saved(path, content[:-5]))


@pytest.mark.parametrize(
    ("content", "types"),
    [
        ("Scores;;\n;;\ny;p;k\n1;0,5;007\n0;1;008\n", ["integer", "number", "string"]),
        ('{"y": 1, "p": [0.5, 0.5]}\n{"y": 0, "k": "a"}\n', ["int64", "list<float64>", "string"]),
    ],
)
def test_text(tmp_path, inspected, content, types):
    found = inspected(saved(tmp_path / "rows", content))
    assert found["columns"] == [{"name": name, "type": kind} for name, kind in zip("ypk", types, strict=True)]
    assert found["rows"] == 2
    assert found["command"].endswith("--label y --score p")


def test_a_file_with_no_header(tmp_path, inspected):
    path = saved(tmp_path / "a.csv", "1,0.5\n0,0.25\n")
    assert "--names NAME1,NAME2" in inspected(path)["command"]
    assert inspected(path, names="y,p")["command"].endswith("--names y,p --label y --score p")


def test_names_cannot_drive_the_terminal(tmp_path, inspected):
    output = inspected(saved(tmp_path / "k=\x1b[2J/a.parquet", {"\x1b[31m[bold]": [0.5]}), as_json=False)
    assert "\x1b" not in output
    assert "[bold]" in output


def test_every_file_of_other_writers(public_data, inspected):
    paths = sorted((public_data / "parquet-testing").glob("*.parquet"))
    compared = 0
    for path in paths:
        try:
            rows = pq.ParquetFile(path).read().num_rows
        except OSError:
            # Older pyarrow fails on a few.
            continue
        assert inspected(path)["rows"] == rows, path.name
        compared += 1
    assert compared > 50


_rng = np.random.default_rng(0)
Y, FLAG, KIND = (_rng.integers(classes, size=400) for classes in (2, 2, 3))
LOGIT = 2.0 * Y - 1 + _rng.normal(size=400)
P = 1 / (1 + np.exp(-LOGIT))
HARD = (P >= 0.5).astype(int)
ODDS = np.exp(_rng.normal(size=(400, 3)) + 2 * np.eye(3)[KIND])
P3 = ODDS / ODDS.sum(axis=1, keepdims=True)
PETS = np.array(["cat", "cow", "dog"])
SUGGESTIONS = [
    ({"label": Y, "predict": HARD, "p0": 1 - P, "p1": P}, "--label label --score p1"),
    ({"y": Y == 1, "prob_True": P, "prob_False": 1 - P}, "--label y --score prob_True"),
    (
        {"truth": np.where(Y, "yes", "no"), ".pred_no": 1 - P, ".pred_yes": P},
        "--label truth --score .pred_yes --positive yes",
    ),
    ({"label": np.where(Y, "spam", "ham"), "p_spam": P}, "--label label --score p_spam --positive spam"),
    ({"label": np.where(Y, "spam", "ham"), "score": P}, "--label label --score score --positive VALUE"),
    ({"label": Y, "prob_0": 1 - P}, "--label label --score COLUMN"),
    ({"label": Y, "p1": P, "p2": P**2}, "--label label --score COLUMN"),
    ({"label": Y, "logit": LOGIT}, "--label label --score logit --logits"),
    ({"label": Y, "credit_score": 700 + LOGIT, "prediction": P}, "--label label --score prediction"),
    ({"label": Y, "age": 40 + LOGIT}, "--label label --score COLUMN"),
    ({"label": Y, "pred": HARD, "score": np.maximum(P, 1 - P)}, "--label label --pred pred"),
    ({"label": HARD, "score": np.maximum(P, 1 - P), "true_label": Y}, "--label true_label --pred label"),
    (
        {"label": KIND, **{f"p{at}": P3[:, at] for at in (2, 0, 1)}},
        "--label label --score p2 --score p0 --score p1 --classes 2,0,1",
    ),
    (
        {"pet": PETS[KIND], "predict": PETS[P3.argmax(1)], **dict(zip(PETS.tolist(), P3.T, strict=True))},
        "--label pet --score cat --score cow --score dog --classes cat,cow,dog",
    ),
    ({"label": KIND, "pred": P3.argmax(1), "score": P3.max(1)}, "--label label --pred pred"),
    (
        {"true_pet": PETS[KIND], "owner": PETS[FLAG], "bert": PETS[P3.argmax(1)], "confidence": P3.max(1)},
        "--label true_pet --pred bert",
    ),
    ({"label": KIND, "bert": P3.argmax(1), "gpt": np.where(Y, KIND, P3.argmax(1))}, "--label label --pred COLUMN"),
    ({"label": Y, "is_female": HARD}, "--label label --score COLUMN"),
    (
        {"gold": PETS[KIND], "prediction": np.where(P > 0.2, PETS[KIND], np.char.add("no ", P.astype(str)))},
        "--label gold --pred prediction --classes cat,cow,dog",
    ),
    ({"label": KIND, "prob_2": P3[:, 2]}, "--label label --score COLUMN"),
    ({"id": np.arange(400), "fold": FLAG, "is_late": Y, "oof": P}, "--label is_late --score oof"),
    ({"is_mobile": FLAG, "is_late": Y, "score": P}, "--label COLUMN --score score"),
    ({"is_mobile": FLAG, "score": P}, "--label COLUMN --score score"),
    ({"predicted_label": HARD, "score": P}, "--label COLUMN --score score"),
    ({"flagged": HARD, "score": P}, "--label COLUMN --score score"),
    ({"class": KIND, "survived": Y, "score": P}, "--label COLUMN --score score"),
    (
        {"class": KIND, "label": Y, "other": P**2, "score": P, "weight": P},
        "--label label --score score --weight weight",
    ),
]


@pytest.mark.parametrize("form", ["parquet", "csv", "ndjson", "ipc"])
@pytest.mark.parametrize(("columns", "options"), SUGGESTIONS, ids=[",".join(columns) for columns, _ in SUGGESTIONS])
def test_the_command_is_right_or_has_a_placeholder(tmp_path, inspected, form, columns, options):
    getattr(pl.DataFrame(columns), f"write_{form}")(tmp_path / "rows")
    assert shlex.split(inspected(tmp_path / "rows")["command"])[3:] == options.split()


@pytest.mark.parametrize("form", ["parquet", "csv", "ndjson", "ipc"])
def test_rows_sorted_by_class(tmp_path, inspected, form, monkeypatch):
    label = np.arange(5).repeat(3000)
    pred = np.where(_rng.random(15_000) < 0.8, label, label ^ (label < 4))
    frame = pl.DataFrame({"true_label": label, "pred_label": pred, "confidence": _rng.uniform(0.4, 1, 15_000)})
    getattr(frame, f"write_{form}")(tmp_path / "rows")
    found = inspected(tmp_path / "rows")
    assert found["command"].endswith("--label true_label --pred pred_label") and not found["doubts"]
    if form == "csv":
        monkeypatch.setattr(text, "BLOCK_BYTES", 4096)
        assert "sorted by true_label" in inspected(tmp_path / "rows")["doubts"][0]


def test_it_says_what_it_cannot_tell_and_what_would_be_refused(tmp_path, inspected):
    assert "does not tell --score" in inspected(saved(tmp_path / "a.parquet", {"label": Y}), as_json=False)
    tokens = saved(tmp_path / "b.parquet", {"labels": [[1, 2], [0]], "predictions": [[1, 1], [0]]})
    assert "pass --flatten" in inspected(tokens)["doubts"][0]
    tags = inspected(saved(tmp_path / "c.parquet", {"labels": [["a", "b"], []], "predictions": [["a"], ["b"]]}))
    assert tags["command"].endswith("--label labels --pred predictions") and not tags["doubts"]
