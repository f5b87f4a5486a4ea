"""Order does not matter: not that of the rows, nor the chunks, the threads or the merges."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcm
from support import assert_same, awkward_scores, binary, multiclass, seeds

pytestmark = pytest.mark.kernels


def columns_for(task, rng, rows=500):
    y, p = multiclass(rows, 4, rng.integers(2**32))
    if task == "binary":
        return {"label": y % 2, "score": awkward_scores(rng, y % 2)}
    if task == "multilabel":
        return {"label": rng.random(p.shape) < p, "score": p}
    # The last class first appears in the last row.
    return {"label": np.append(y[:-1], 9), "pred": p.argmax(axis=1)} if task == "hard" else {"label": y, "score": p}


def rows_of(columns, which):
    return {name: values[which] for name, values in columns.items()}


@given(
    seeds, st.sampled_from(["binary", "hard", "multiclass", "logits", "multilabel"]), st.booleans(), st.integers(4, 60)
)
def test_any_order_chunks_and_merges(seed, task, weighted, bins):
    rng = np.random.default_rng(seed)
    columns = columns_for(task, rng) | {
        "k": np.append(rng.choice(["a", "b"], 499), "last"),
        "w": rng.lognormal(size=500),
    }
    columns |= {"score": np.log(columns["score"])} if task == "logits" else {}
    options = {"score": None if task == "hard" else "score", "pred": "pred" if task == "hard" else None, "by": "k"}
    options |= {"weight": "w" if weighted else None, "logits": task == "logits", "bins": bins, "slice_bins": bins + 3}
    asked = {} if task == "hard" else {"at": ["recall>=0.5"], "max_fpr": 0.4}
    whole = fastcm.evaluate(columns, **options, **asked)
    whole_json = whole.to_dict() | {"warnings": None}

    chunks = [
        rows_of(columns, part)
        for part in np.split(np.arange(500), [1, *np.sort(rng.choice(np.arange(2, 499), 3, False)), 499])
    ]
    evaluator = fastcm.Evaluator(**options, **asked)
    for chunk in chunks:
        evaluator.update(chunk)
    parts = [fastcm.evaluate(chunks[at], **options) for at in rng.permutation(len(chunks))]
    for other in (
        fastcm.evaluate(rows_of(columns, rng.permutation(500)), **options, **asked),
        fastcm.evaluate(iter(chunks), threads=3, **options, **asked),
        evaluator.result(),
        fastcm.merge([fastcm.merge(parts[:2]), *parts[2:]], **asked),
    ):
        assert_same(whole_json, other.to_dict() | {"warnings": None}, exact=not weighted)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_long_scan_on_any_number_of_threads(dtype):
    y, p = binary(2_500_000, dtype=dtype)
    k = np.arange(len(y)) % 7
    one = fastcm.evaluate(label=y, score=p, by={"k": k}, threads=1)
    order = np.argsort(p)
    for threads, rows in ((2, slice(None)), (5, order)):
        other = fastcm.evaluate(label=y[rows], score=p[rows], by={"k": k[rows]}, threads=threads)
        assert_same(one, other)
        assert one.curve().equals(other.curve())


def test_parts_of_different_float_types():
    y, p = binary(600_000, dtype="f4")
    parts = [{"label": y[at::3], "score": p[at::3].astype(kind)} for at, kind in enumerate(("f4", "f8", "f4"))]
    assert_same(fastcm.evaluate(parts, threads=1, bins=2000), fastcm.evaluate(label=y, score=p, bins=2000))


def test_slices_share_their_bins_the_same_way_however_they_arrive():
    y, p = binary(120_000)
    k = np.where(np.arange(len(y)) < 100_000, 0, np.arange(len(y)) % 700)
    parts = [
        fastcm.evaluate(label=y[rows], score=p[rows], by={"k": k[rows]})
        for rows in (slice(100_000), slice(100_000, None))
    ]
    assert fastcm.merge(parts).curve().equals(fastcm.evaluate(label=y, score=p, by={"k": k}).curve())


def test_many_equal_weights_do_not_drift():
    y, p = binary(1_500_000, digits=1)
    plain, w = fastcm.evaluate(label=y, score=p), np.full(len(y), 0.1)
    for weighted in (fastcm.evaluate(label=y, score=p, weight=w), fastcm.evaluate(label=y, pred=p >= 0.5, weight=w)):
        for name, value in weighted.metrics.items():
            assert value == pytest.approx(plain[name] * (0.1 if name in ("tp", "fp", "fn", "tn") else 1), rel=1e-12), (
                name
            )
