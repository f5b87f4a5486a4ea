"""Tensors with a class axis, lists of tags, and the calls that a notebook user types."""

import json
import tracemalloc
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.preprocessing import MultiLabelBinarizer

import fastcm
from support import assert_same, binary, multiclass

rng = np.random.default_rng(0)
MASK, LAST = rng.integers(3, size=(6, 4, 5)), rng.dirichlet([1] * 3, (6, 4, 5))
FIRST = np.ascontiguousarray(np.moveaxis(LAST, -1, 1))
PIXELS = fastcm.evaluate(MASK.ravel(), LAST.reshape(-1, 3), by={"image": np.arange(6).repeat(20)})


def test_arrays_with_a_class_axis():
    by, one_hot = {"image": np.arange(6)}, np.moveaxis(np.eye(3)[MASK], -1, 1)
    for label, score, axis in ((MASK, FIRST, 1), (MASK[:, None], FIRST, -3), (MASK, LAST, -1)):
        assert_same(fastcm.evaluate(label, score, class_axis=axis, by=by), PIXELS)
    assert_same(fastcm.evaluate(one_hot, FIRST, class_axis=1, task="multiclass", by=by), PIXELS)
    evaluator = fastcm.Evaluator(class_axis=1)
    for at in range(0, 6, 2):
        evaluator.update(label=MASK[at : at + 2], score=FIRST[at : at + 2], by={"image": [at, at + 1]})
    assert_same(evaluator.result(), PIXELS)
    assert_same(
        fastcm.compare(label=MASK, baseline=FIRST, candidate=FIRST, class_axis=1).candidate.metrics,
        PIXELS.metrics,
        False,
    )
    one = fastcm.evaluate(MASK == 1, FIRST[:, 1:2], class_axis=1)
    assert_same(one, fastcm.evaluate(MASK.ravel() == 1, LAST[..., 1].ravel()))


def test_files_with_a_class_axis(tmp_path):
    columns = {"label": MASK, "score": FIRST, "image": np.arange(6)}
    lists = {name: values.tolist() for name, values in columns.items()}
    tensors = {name: pa.FixedShapeTensorArray.from_numpy_ndarray(columns[name]) for name in ("label", "score")}
    np.savez(tmp_path / "a.npz", **columns)
    pq.write_table(pa.table(lists), tmp_path / "lists.parquet")
    pq.write_table(pa.table(lists | tensors), tmp_path / "tensors.parquet")
    pl.DataFrame(lists).write_ndjson(tmp_path / "a.jsonl")
    for source in (*tmp_path.iterdir(), pd.DataFrame({name: list(values) for name, values in columns.items()})):
        assert_same(fastcm.evaluate(source, class_axis=1, by="image"), PIXELS)
    sizes = fastcm.evaluate([MASK[0], MASK[1, :2]], [FIRST[0], FIRST[1, :, :2]], class_axis=1)
    assert_same(sizes, fastcm.evaluate(MASK.ravel()[:30], LAST.reshape(-1, 3)[:30]))


def test_an_axis_that_could_be_either_or_is_none(tmp_path):
    label, logits = MASK[:, :3, :3], np.log(FIRST[..., :3, :3])
    np.savez(tmp_path / "a.npz", label=label, score=logits)
    for source in ((label, logits), (tmp_path / "a.npz",)):
        with pytest.raises(fastcm.InputError, match="class_axis=1"):
            fastcm.evaluate(*source, flatten=True, logits=True)
    for axis, message in ((0, "cannot be 0"), (4, "have 4 axes"), (2, "must agree in length")):
        with pytest.raises(fastcm.InputError, match=message):
            fastcm.evaluate(MASK, FIRST, class_axis=axis)


def test_a_batch_of_images_is_never_copied_whole():
    label, logits = np.zeros((256, 128, 128), np.uint8), np.zeros((256, 12, 128, 128), np.float32)
    logits[:, 1] = -1
    evaluator = fastcm.Evaluator(class_axis=1, logits=True, threads=1)
    evaluator.update(label=label[:1], score=logits[:1])
    tracemalloc.start()
    evaluator.update(label=label, score=logits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes / 3 and evaluator.result().rows["evaluated"] == 257 * 128**2


def test_the_order_of_batches_never_changes_the_task():
    def tasks(batches, **options):
        for order in permutations(batches):
            evaluator = fastcm.Evaluator(**options)
            try:
                for label in order:
                    evaluator.update(label=label, pred=label)
            except fastcm.InputError as error:
                assert "flatten=True" in str(error)
            else:
                yield evaluator.result().task, evaluator.result().rows["evaluated"]

    assert set(tasks([MASK % 2, MASK])) == {("multiclass", 240)}
    assert set(tasks([MASK[0] % 2, MASK[0]])) == {("multiclass", 40)}
    one_hot, padding = np.eye(3, dtype=int)[MASK[0, 0]], np.full((2, 3), -100)
    assert list(tasks([one_hot, padding], task="multiclass", ignore_label=-100)) == [("multiclass", 5)] * 2


TAGS = ["art", "it's", "law", "war"]
TRUE, SAID = ([rng.permutation(TAGS)[: rng.integers(4)].tolist() for _ in range(200)] for _ in range(2))
TRUE[0] = SAID[0] = []
MARKS = [MultiLabelBinarizer(classes=TAGS).fit_transform(lists) for lists in (TRUE, SAID)]
TAGGED = fastcm.evaluate(label=MARKS[0], pred=MARKS[1], classes=TAGS)


def test_lists_of_tags_in_any_source(tmp_path):
    frame = pd.DataFrame({"label": TRUE, "pred": SAID})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=1)
    frame.to_csv(tmp_path / "a.csv")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.map(json.dumps).to_csv(tmp_path / "json.csv")
    for source in (*tmp_path.iterdir(), frame, pl.from_pandas(frame), [frame[:1], frame[1:]]):
        assert_same(fastcm.evaluate(source, pred="pred"), TAGGED)
    assert_same(fastcm.evaluate(TRUE, pred=SAID), TAGGED)
    assert_same(fastcm.evaluate(MARKS[0], pred=SAID, classes=TAGS), TAGGED)
    found = fastcm.compare(frame, baseline="pred", candidate="label", predictions=True)
    assert (found.baseline["f1_macro"], found.candidate["f1_macro"]) == (TAGGED["f1_macro"], 1)
    ignoring = fastcm.evaluate(frame, pred="pred", ignore_label="war")
    assert_same(ignoring, fastcm.evaluate(label=MARKS[0][:, :3], pred=MARKS[1][:, :3], classes=TAGS[:3]))


@pytest.mark.parametrize(
    "write", [list, np.array, lambda row: np.array(row, float), lambda row: list(map(bool, row)), json.dumps]
)
@pytest.mark.parametrize("role", ["pred", "score"])
def test_marks_in_a_text_file_are_no_class_names(tmp_path, write, role):
    label, pred = (marks.astype(int).tolist() for marks in MARKS)
    pd.DataFrame({"label": map(write, label), role: map(write if role == "pred" else list, pred)}).to_csv(
        path := tmp_path / "marks.csv"
    )
    found, expected = fastcm.evaluate(path, **{role: role}), fastcm.evaluate(label=label, **{role: pred})
    assert found.task == "multilabel"
    assert_same(found.metrics, expected.metrics)


def test_tokens_in_a_text_file_are_refused_but_ranges_are_classes(tmp_path):
    def evaluated(*labels):
        pd.DataFrame({"label": labels, "pred": labels}).to_csv(path := tmp_path / "labels.csv")
        return fastcm.evaluate(path, pred="pred")

    with pytest.raises(fastcm.InputError, match="flatten=True"):
        evaluated([-100, 1, 2], [-100, 0])
    for names in (["[0, 1]", "[2, 9]", "[10, 99]"], ["[0,10]", "(10,20]", "(20,30]"], ["[0-9]", "[10-19]", "[1st]"]):
        assert {each["class"] for each in evaluated(*names).to_dict()["classes"]} == set(names)


def test_tags_a_row_at_a_time_and_beside_scores():
    evaluator, score = fastcm.Evaluator(classes=TAGS), rng.random((200, 4))
    for label, pred in zip(TRUE, SAID, strict=True):
        evaluator.update(label=[label], pred=[pred])
    assert_same(evaluator.result(), TAGGED)
    assert_same(fastcm.evaluate(TRUE, score, classes=TAGS), fastcm.evaluate(MARKS[0], score, classes=TAGS))
    for call in (
        lambda: fastcm.evaluate(TRUE, score),
        lambda: fastcm.Evaluator().update(label=TRUE, pred=SAID),
        lambda: fastcm.evaluate(iter([{"label": TRUE, "pred": SAID}]), pred="pred"),
    ):
        with pytest.raises(fastcm.InputError, match="Name every tag with classes"):
            call()


def test_lists_that_are_no_tags():
    for label, options, message in (
        ([["O", "PER", "O"], ["O"]], {}, "row 1: the list has 'O' twice.*flatten=True"),
        ([["art"], ["law", "sea"]], {"classes": TAGS}, "row 2: the tag 'sea' is not among"),
        ([["art"], None], {}, "row 2 is null"),
    ):
        with pytest.raises(fastcm.InputError, match=message):
            fastcm.evaluate(pa.table({"label": label, "pred": label}), pred="pred", **options)
    tokens = [["O", "PER", "O"], ["LOC", "O", "PER"]]
    assert fastcm.evaluate(tokens, pred=tokens).task == "multiclass"
    column = pd.DataFrame({"y": ["a", "b", "c"]}).to_numpy()
    assert fastcm.evaluate(column, pred=column).task == "multiclass"
    assert fastcm.evaluate(column, np.eye(3), classes="a,b,c").task == "multiclass"


def test_two_arrays_and_series_to_slice_by():
    (y, p), (kind, shares) = binary(), multiclass(400)
    shop, day = pd.Series(np.arange(400) % 3, name="shop"), pl.Series("day", np.arange(400) % 2)
    for form in (list, pd.Series, pl.Series, pa.array):
        assert_same(fastcm.evaluate(form(y), form(p)), fastcm.evaluate(label=y, score=p))
    names = np.array(list("abcd"))[kind].tolist()
    assert (
        fastcm.evaluate(names, pd.DataFrame(shares, columns=list("abcd")))["f1_macro"]
        == fastcm.evaluate(kind, shares)["f1_macro"]
    )
    assert fastcm.evaluate(np.array(names), pred=names)["accuracy"] == 1
    assert_same(fastcm.evaluate([{"label": y, "p": p}], pd.Index(["p"])), fastcm.evaluate(y, p))
    assert_same(fastcm.evaluate({"label": y, "p": p}, "p"), fastcm.evaluate(y, p))
    for by, same in (
        (shop, {"shop": shop}),
        ([shop, day], {"shop": shop, "day": day}),
        ((shop, day), {("shop", "day"): (shop, day)}),
    ):
        assert_same(fastcm.evaluate(y, p, by=by), fastcm.evaluate(y, p, by=same))
    with pytest.raises(fastcm.InputError, match="a Series with a name"):
        fastcm.evaluate(y, p, by=shop.to_numpy())


def test_a_threshold_on_logits_is_shown_as_a_probability_too():
    assert (
        "threshold 2.0 (probability 0.8808)"
        in fastcm.evaluate([0, 1], [-1.0, 3.0], logits=True, threshold=2).markdown()
    )


def test_the_flat_names_of_many_classes_follow_metrics():
    result = fastcm.evaluate(np.arange(1000), pred=np.arange(1000), metrics="f1_macro")
    assert result.flat() == {"f1_macro": 1}
