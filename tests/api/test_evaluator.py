import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import fastcm
from support import assert_same, binary, multiclass

Y, P = binary(90_000)
K = np.arange(len(Y)) % 3


def filled(rows, **options):
    evaluator = fastcm.Evaluator(**options)
    evaluator.update(label=Y[rows], score=P[rows], by={"k": K[rows]})
    return evaluator


@pytest.fixture(scope="module")
def whole():
    return fastcm.evaluate(label=Y, score=P, by={"k": K})


def test_a_loop_may_reuse_its_buffers_and_ask_for_results_as_it_goes(whole):
    evaluator, y, p = fastcm.Evaluator(), Y[:1000].copy(), P[:1000].copy()
    for start in range(0, len(Y), 1000):
        y[:], p[:] = Y[start : start + 1000], P[start : start + 1000]
        evaluator.update(label=y, score=p, by={"k": K[start : start + 1000]})
        if start == 50_000:
            early = evaluator.result()
    assert_same(evaluator.result(), whole)
    assert_same(early, filled(slice(51_000)).result())


def test_pickle_then_go_on_then_merge(whole):
    evaluator = pickle.loads(pickle.dumps(filled(slice(100))))
    evaluator.update(label=Y[100:200], score=P[100:200], by={"k": K[100:200]})
    other = filled(slice(200, None))
    evaluator.merge(other)
    assert_same(evaluator.result(), whole)
    assert other.result().rows["evaluated"] == len(Y) - 200
    assert_same(fastcm.Evaluator().merge(evaluator).merge(fastcm.Evaluator()).result(), whole)
    assert_same(pickle.loads(pickle.dumps(whole)), whole)


def test_tables_with_named_columns_and_updates_from_threads(whole):
    table, evaluator = pa.table({"y": Y, "p": P, "k": K}), fastcm.Evaluator(label="y", score="p", by="k")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(evaluator.update, table.to_batches(2000)))
    assert_same(evaluator.result(), whole)


def test_one_large_update_between_small_ones():
    y, p = binary(1_200_000, dtype="f4")
    evaluator = fastcm.Evaluator()
    for rows in (slice(10), slice(10, -10), slice(-10, None)):
        evaluator.update(label=y[rows], score=p[rows])
    assert_same(evaluator.result(), fastcm.evaluate(label=y, score=p))


@pytest.mark.parametrize(
    "bad",
    [
        {"label": [0, 2], "score": [0.1, 0.2], "by": {"k": [7, 8]}},
        {"label": [-1, 1], "score": [0.1, 0.2], "by": {"k": [7, 8]}},
        {"label": [0, 1], "score": [0.1, np.nan], "by": {"k": [7, 8]}},
        {"label": [0, 1], "score": [0.1, 0.2], "by": {"k": [7, 0.5]}},
        {"label": [0, 1], "score": [0.1, 0.2]},
        {"label": [0, 1], "score": [0.1, 0.2], "by": {"k": [7, 8]}, "weight": [1, 2]},
        {"label": [0, 1], "score": np.ones((2, 3)), "by": {"k": [7, 8]}},
    ],
)
@pytest.mark.parametrize("pickled", [False, True])
def test_an_update_that_raises_changes_nothing(whole, bad, pickled):
    evaluator = filled(slice(500))
    evaluator = pickle.loads(pickle.dumps(evaluator)) if pickled else evaluator
    with pytest.raises(fastcm.InputError):
        evaluator.update(**bad)
    evaluator.update(label=Y[500:], score=P[500:], by={"k": K[500:]})
    assert_same(evaluator.result(), whole)


def test_a_failed_first_update_settles_nothing():
    y, p = multiclass()
    evaluator = fastcm.Evaluator()
    with pytest.raises(fastcm.InputError):
        evaluator.update(label=y, score=p[:, 0])
    with pytest.raises(fastcm.InputError, match="no rows"):
        evaluator.result()
    evaluator.update(label=y, score=p)
    assert_same(evaluator.result(), fastcm.evaluate(label=y, score=p))


def test_refusals():
    with pytest.raises(fastcm.InputError, match="exact"):
        fastcm.Evaluator(exact=True)
    with pytest.raises(fastcm.InputError, match="bins="):
        fastcm.Evaluator(bins=1)
    one = filled(slice(10))
    for other in (filled(slice(10), threshold=0.3), fastcm.Evaluator(threshold=0.3)):
        with pytest.raises(fastcm.InputError, match="threshold="):
            other.merge(one)
    with pytest.raises(fastcm.InputError, match="overlap"):
        one.merge(one)
    assert one.merge(one, allow_overlap=True).result().rows["evaluated"] == 20
