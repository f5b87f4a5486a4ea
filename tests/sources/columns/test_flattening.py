import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from support import assert_same, multiclass

Y, P = multiclass(120, 3)
Y[::7] = -100
LENGTHS = np.array([0, 5, 1, 0, 30, 2, 22, 40, 20, 0])
ONE_EACH = {"label": Y, "pred": P.argmax(axis=1), "score": P, "mask": np.arange(120) % 5}
A_ROW = {"language": np.array(["de", "en"] * 5), "weight": np.arange(10.0), "document": np.arange(10)}
LISTS = {name: [part.tolist() for part in np.split(each, LENGTHS.cumsum()[:-1])] for name, each in ONE_EACH.items()}
TABLE = pa.table(LISTS | A_ROW)
EXPLODED = ONE_EACH | {name: each.repeat(LENGTHS) for name, each in A_ROW.items()}
CALL = {"score": "score", "pred": "pred", "ignore_label": -100, "by": "language", "weight": "weight"}


def written(name, write):
    def source(folder):
        write(folder / name)
        return folder / name

    return source


SOURCES = {
    "lists": lambda _: LISTS | A_ROW,
    "arrow chunks": lambda _: pa.concat_tables([TABLE.slice(0, 4), TABLE.slice(4)]),
    "pandas": lambda _: TABLE.to_pandas(),
    "polars": lambda _: pl.from_arrow(TABLE),
    "parquet": written("t.parquet", lambda path: pq.write_table(TABLE, path, row_group_size=1)),
    "json lines": written("t.jsonl", lambda path: pl.from_arrow(TABLE).write_ndjson(path)),
    "csv": written("t.csv", lambda path: pd.DataFrame(LISTS | A_ROW).to_csv(path)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_lists_give_the_result_of_one_element_a_row(source, tmp_path):
    call = CALL | {"where": ["mask>0", "document!=6"]}
    found = fastcm.evaluate(SOURCES[source](tmp_path), flatten=True, **call)
    assert_same(found, fastcm.evaluate(EXPLODED, **call), exact=False)


def test_second_passes_and_updates_flatten_too(tmp_path):
    path = SOURCES["parquet"](tmp_path)
    binary = {"score": "score[1]", "positive": 1, "task": "binary", "ignore_label": -100}
    for more in {"exact": True}, {"group": "document"}:
        assert_same(fastcm.evaluate(path, flatten=True, **binary, **more), fastcm.evaluate(EXPLODED, **binary, **more))
    evaluator = fastcm.Evaluator(flatten=True, ignore_label=-100)
    for rows in slice(1), slice(1, 5), slice(5, None):
        evaluator.update(label=LISTS["label"][rows], pred=LISTS["pred"][rows])
    assert_same(evaluator.result(), fastcm.evaluate(label=Y, pred=ONE_EACH["pred"], ignore_label=-100))


def test_tags_of_text_and_fields_on_either_side_of_the_list(tmp_path):
    tags, guesses = [["O", "B-PER"], [], ["O, too"]], [["O", "O"], [], ["O, too"]]
    pd.DataFrame({"y": tags, "p": guesses}).to_csv(path := tmp_path / "t.csv")
    inside = [[{"y": y, "p": p} for y, p in zip(*row, strict=True)] for row in zip(tags, guesses, strict=True)]
    outside = [{"y": y, "p": p} for y, p in zip(tags, guesses, strict=True)]
    expected = fastcm.evaluate(label=["O", "B-PER", "O, too"], pred=["O", "O", "O, too"])
    assert_same(fastcm.evaluate(path, label="y", pred="p", flatten=True), expected)
    for rows in inside, outside:
        for source in {"t": rows}, pa.table({"t": rows}):
            assert_same(fastcm.evaluate(source, label="t.y", pred="t.p", flatten=True), expected)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pa.FixedShapeTensorArray.from_numpy_ndarray])
def test_pixels(form):
    images = {"label": form(Y.reshape(10, 3, 4)), "score": form(P.reshape(10, 3, 4, 3)), "weight": A_ROW["weight"]}
    found = fastcm.evaluate(images, weight="weight", flatten=True, ignore_label=-100)
    assert_same(found, fastcm.evaluate(label=Y, score=P, weight=A_ROW["weight"].repeat(12), ignore_label=-100), False)


def test_a_multilabel_task_keeps_the_innermost_list():
    marks = (P > 0.3)[::-1]
    table = pa.table({"label": [marks[:50].tolist(), marks[50:].tolist()], "score": [P[:50].tolist(), P[50:].tolist()]})
    assert_same(fastcm.evaluate(table, flatten=True, task="multilabel"), fastcm.evaluate(label=marks, score=P))


def test_bfloat16_keeps_its_threshold():
    scores = [np.array(row).astype(ml_dtypes.bfloat16) for row in ([0.7, 0.1], [0.7])]
    assert fastcm.evaluate(label=[[1, 0], [1]], score=scores, flatten=True, threshold=0.7)["recall"] == 1


@pytest.mark.parametrize("form", [dict, pa.table])
def test_null_lists_are_missing_rows(form):
    images = {
        "label": [[[0, 1], None], None, [[1], [1, None]], None, [[0]]],
        "pred": [[[0, 0], [1, 1, 1]], [[0, 1]], [[1], [1, 1]], None, None],
    }
    found = fastcm.evaluate(form(images), pred="pred", flatten=True, drop_missing=True)
    assert (found.rows["evaluated"], found.rows["dropped"], found["accuracy"]) == (4, 3 + 2 + 1 + 1 + 1, 0.75)


@pytest.mark.parametrize("form", [dict, pa.table])
@pytest.mark.parametrize(
    "change, message",
    [
        ({"pred": [[0, 1], [], [1]]}, "'pred', row 3: the list's length is 1, and 2 in 'label'"),
        ({"pred": [[0, 1], [], None]}, "'pred', row 3 is null"),
        ({"pred": [[0, 1], [], [1, 0.5]]}, "'pred', row 3 has the label 0.5"),
        ({"weight": ["1", "1", "heavy"]}, "'weight', row 3: 'heavy' is not a number"),
        ({"label": ["[0, 1]", "[]", "[1 ... 0]"]}, "'label', row 3: the list was cut short"),
        ({"label": ["[0, 1]", "[]", "[1, 0"]}, "'label', row 3: .* is not a list"),
    ],
)
def test_a_fault_is_placed_in_the_row_as_stored(form, change, message):
    table = {"label": [[0, 1], [], [1, 0]], "pred": [[0, 1], [], [1, 1]], "weight": [1, 1, 1]} | change
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.evaluate(form(table), pred="pred", weight="weight", flatten=True)


@pytest.mark.parametrize(
    "change, options, message",
    [
        ({"score": [{"p": np.eye(2)}] * 2}, {"score": "score.q", "class_axis": 1}, "'score.q': there is no field 'q'"),
        ({"label": [[0, 1], 3]}, {"class_axis": 1}, "'label', row 2: 3 is not a list"),
        ({"score": [[[1, 0], [0, 1]], [[1, 0], 3]]}, {"class_axis": 1}, "'score', row 2: 3 is not a list"),
        ({"label": [[[0, 1], [0, 1]], [[0, 1], 3]]}, {"task": "multilabel"}, "'label', row 2: 3 is not a list"),
    ],
)
def test_a_fault_is_refused_at_any_depth(change, options, message):
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.evaluate({"label": [[0, 1], [1, 0]], "score": np.ones((2, 2, 2))} | change, flatten=True, **options)


def test_ragged_lists_are_told_of_the_option():
    with pytest.raises(fastcm.InputError, match="pass flatten=True"):
        fastcm.evaluate(TABLE, pred="pred")


def test_worst_rows_are_those_of_the_source():
    table = {
        "label": [[0, 0, 1], [], [1, 0]],
        "score": [[0.1, 0.2, 0.9], [], [0.8, 0.7]],
        "word": [[*"abc"], [], [*"de"]],
    }
    [worst] = fastcm.evaluate(table, flatten=True, worst=1, keep="word").worst_rows
    assert (worst["row"], worst["keep"]) == (3, {"word": "e"})
