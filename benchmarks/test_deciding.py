"""What the options of a decision add to a run, and the memory of a language model's classes."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from harness import FASTCM, MILLION, best_time, peak_memory, sized, write_dump

ROWS = sized(10 * MILLION)
# One thread on each side, so that the time of decoding a column can be taken off.
PLAIN = {"threads": 1}


@pytest.fixture(scope="module")
def payments(tmp_path_factory):
    rng = np.random.default_rng(0)

    def columns(label, score):
        ids = pa.array(rng.integers(2**50, size=len(label)))
        more = {"amount": rng.lognormal(3, 1, len(label)).round(2), "country": rng.integers(100, size=len(label))}
        return {"label": label, "score": score, "id": ids, "text_id": ids.cast(pa.string()), **more}

    path = write_dump(tmp_path_factory.mktemp("payments") / "payments.parquet", ROWS, columns)
    yield path
    path.unlink()


def decode(path, column):
    for _ in pq.ParquetFile(path, pre_buffer=False).iter_batches(2**18, columns=[column], use_threads=False):
        pass


@pytest.mark.parametrize("by", [(), "country"], ids=["whole", "sliced"])
@pytest.mark.parametrize("column", ["amount", "id", "text_id"])
def test_amounts_and_worst_rows(contest, payments, column, by):
    options = {"amount": column} if column == "amount" else {"worst": 100, "keep": column}
    found = contest.ours(lambda: fastcm.evaluate(payments, by=by, **PLAIN, **options).to_dict(), ROWS, rounds=7)
    plain, _ = best_time(lambda: fastcm.evaluate(payments, by=by, **PLAIN).to_dict(), 7)
    decoding, _ = best_time(lambda: decode(payments, column), 7)
    contest.record("time beyond decoding over a plain run", (contest.seconds - decoding) / plain, None, 1.25, "lower")
    assert found["metrics"].get("fn_amount") or found["worst_rows"]


@pytest.mark.parametrize("by", [(), "country"], ids=["whole", "sliced"])
def test_a_threshold_by_rule(contest, payments, by):
    found = contest.ours(lambda: fastcm.evaluate(payments, by=by, threshold="fpr<=0.01").to_dict(), ROWS, rounds=7)
    contest.relative_to("a plain run", lambda: fastcm.evaluate(payments, by=by).to_dict(), 2.2, rounds=7)
    assert found["metrics"]["fpr"] <= 0.01


def test_the_classes_of_a_language_model(contest, scratch):
    rows, classes, rng, path = sized(10_000, tiny=20), 50_000, np.random.default_rng(0), scratch / "logits.parquet"
    step = min(rows, 1000)
    with pq.ParquetWriter(path, pa.schema({"label": pa.int64(), "score": pa.list_(pa.float32())})) as writer:
        for _ in range(rows // step):
            labels, logits = rng.integers(classes, size=step), rng.standard_normal((step, classes), np.float32)
            logits[np.arange(step), labels] += 4
            vectors = pa.ListArray.from_arrays(np.arange(step + 1) * classes, logits.ravel())
            writer.write_table(pa.table({"label": labels, "score": vectors}))
    command = [
        *FASTCM,
        "eval",
        path,
        "--logits",
        "--metrics",
        "accuracy,top_5_accuracy,log_loss",
        "--top-k",
        5,
        "--json",
    ]
    peak, output = contest.ours(lambda: peak_memory(command), rows, rounds=1, warm=False)
    contest.record("peak MiB", peak, at_most=600, better="lower")
    metrics = json.loads(output)["metrics"]
    assert 0 < metrics["accuracy"] <= metrics["top_5_accuracy"] < 1


@pytest.mark.parametrize("option", ["--keep", "--where"])
@pytest.mark.parametrize("distinct", [20, 100_000])
def test_memory_of_long_texts(contest, scratch, distinct, option):
    rows, length = sized(100_000, tiny=200), 10_000
    distinct = min(distinct, rows)
    letters = np.random.default_rng(0).integers(ord("a"), ord("z"), distinct * length, np.uint8)
    offsets = np.arange(distinct + 1, dtype=np.int32) * length
    texts = pa.StringArray.from_buffers(distinct, pa.py_buffer(offsets), pa.py_buffer(letters))
    texts = texts.take(np.arange(rows) % distinct)
    path = write_dump(scratch / "texts.parquet", rows, lambda y, p: {"label": y, "score": p, "text": texts})
    options = ["--worst", 10, "--keep", "text"] if option == "--keep" else ["--where", "text!=spam"]
    peak, output = contest.ours(lambda: peak_memory([*FASTCM, "eval", path, "--json", *options]), rounds=1, warm=False)
    contest.record("peak MiB", peak, at_most=600, better="lower")
    assert json.loads(output)["rows"]["evaluated"] == rows
