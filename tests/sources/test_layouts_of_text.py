"""`--delimiter` and `--quote`, and JSON files that are one object."""

import csv
import gzip
import json

import pandas as pd
import pytest

import fastcm
from fastcm.sources import text
from support import assert_same, binary

TAGGED = [
    ('"', '"', '"'),
    ("She", "O", "PER"),
    ('"a', "O", '"'),
    (",", ",", "O"),
    ('5"', "O", "O"),
    ("it's", "PER", "PER"),
] * 9
EXPECTED = fastcm.evaluate(
    dict(zip(("token", "label", "pred"), zip(*TAGGED, strict=True), strict=True)), pred="pred", by="token"
)


@pytest.mark.parametrize("block", [64, 2**20])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize(
    ("between", "delimiter"), [(" ", "space"), (" \t ", "space"), ("\t", "tab"), ("\t", None), ("^", "^")]
)
def test_a_taggers_columns(tmp_path, monkeypatch, between, delimiter, header, block):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    rows = [("token", "label", "pred")] * header + TAGGED
    (path := tmp_path / "a.txt").write_text("".join(between.join(row) + "\n" * (1 + (row[0] == ",")) for row in rows))
    options = {"pred": "pred", "by": "token", "names": None if header else "token,label,pred"}
    assert_same(fastcm.evaluate(path, delimiter=delimiter, quote="none", **options), EXPECTED)
    if between == "\t":
        assert_same(fastcm.evaluate(path, **options), EXPECTED)
    elif len(between) == 1:
        with pytest.raises(fastcm.InputError, match=r"quote='none'|delimiter="):
            fastcm.evaluate(path, **options)


@pytest.mark.parametrize("block", [64, 2**20])
def test_another_quote(tmp_path, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    with open(path := tmp_path / "a.csv", "w", newline="") as file:
        rows = [("token", "label", "pred", "note"), *((*row, "one,\ntwo" * (at > 9)) for at, row in enumerate(TAGGED))]
        csv.writer(file, quotechar="'").writerows(rows)
    assert_same(fastcm.evaluate(path, pred="pred", by="token", quote="'"), EXPECTED)
    path.write_text("label,pred\na,a\n'b,b\n")
    with pytest.raises(fastcm.InputError, match="does not close"):
        fastcm.evaluate(path, pred="pred", quote="'")
    for options in ({"delimiter": "ab"}, {"quote": "\n"}, {"delimiter": '"'}):
        with pytest.raises(fastcm.InputError, match=r"one ASCII character|must differ"):
            fastcm.evaluate(path, pred="pred", **options)


FRAME = pd.DataFrame(dict(zip(("label", "score"), binary(50, digits=6), strict=True)))
ROWS, COLUMNS = FRAME.to_dict("records"), FRAME.to_dict("list")
OBJECTS = [
    {"model": "m", "history": [{"loss": 1.0}] * 99, "results": ROWS},
    {"run": {"samples": ROWS}},
    COLUMNS | {"classes": ["no", "yes"], "model": "m"},
    {"data": COLUMNS},
    json.loads(FRAME.to_json()),
]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("whole", OBJECTS)
def test_one_object(tmp_path, whole, indent):
    (tmp_path / "a.json").write_text(json.dumps(whole, indent=indent) + "\n")
    (tmp_path / "a.gz").write_bytes(gzip.compress(json.dumps(whole, indent=indent).encode()))
    for path in tmp_path.iterdir():
        assert_same(fastcm.evaluate(path), fastcm.evaluate(FRAME))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps({"train": ROWS, "test": ROWS}), "several tables with those columns: 'train', 'test'"),
        (json.dumps(COLUMNS | {"label": [0, 1]}), "label has 2, score has 50"),
        (json.dumps({"results": [{"y": 1, "score": 0.5}]}), "no column 'label'.*'y', 'score'"),
        (json.dumps(OBJECTS[0], indent=1)[:-40], "line .* cut short"),
    ],
    ids=range(4),
)
def test_an_object_that_is_unclear(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.evaluate(tmp_path / "a.json")


def test_a_part_with_one_row_of_vectors_is_no_table(tmp_path):
    for rows in (1, 2):
        (tmp_path / f"part-{rows}.json").write_text('{"label": [0, 1, 1], "score": [0.1, 0.2, 0.9]}\n' * rows)
    assert fastcm.evaluate(tmp_path).rows["evaluated"] == 3
