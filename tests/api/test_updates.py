"""An Evaluator counts no file twice in silence, and no part of an update."""

import contextlib
import pickle
import signal

import numpy as np
import pandas as pd
import pytest

import fastcm

ROWS = {"label": [0, 1, 0, 1], "score": [0.1, 0.8, 0.6, 0.4], "other": [0.2, 0.3, 0.4, 0.5]}


@pytest.fixture(params=["csv", "parquet"])
def path(request, tmp_path):
    path = tmp_path / "data" / f"rows.{request.param}"
    path.parent.mkdir()
    getattr(pd.DataFrame(ROWS), f"to_{request.param}")(path, index=False)
    return path


def test_a_merged_file_is_refused_however_it_is_named(path, tmp_path):
    fastcm.evaluate(path).save(tmp_path / "day.fcm")
    evaluator = pickle.loads(pickle.dumps(fastcm.Evaluator().merge(fastcm.load(tmp_path / "day.fcm"))))
    for source in path, path.parent, str(path.parent / "*"), path.parent / ".." / "data" / path.name:
        with pytest.raises(fastcm.InputError, match=f"{path.name} already"):
            evaluator.update(source)
    assert evaluator.result().rows["evaluated"] == 4


def test_a_file_updated_twice_is_refused_unless_that_is_accepted(path):
    evaluator, accepting = fastcm.Evaluator(), fastcm.Evaluator(accept="repeated_file")
    for each in (evaluator, accepting, accepting):
        each.update(path)
    with pytest.raises(fastcm.InputError, match="repeated_file"):
        evaluator.update(path)
    assert (evaluator.result().rows["evaluated"], accepting.result().rows["evaluated"]) == (4, 8)
    assert "repeated_file" in str(accepting.result().warnings)


def test_other_rows_of_a_merged_file_are_taken(path):
    evaluator = fastcm.Evaluator(where="other>0.35").merge(fastcm.evaluate(path, where="other<=0.35"))
    evaluator.update(path)
    assert evaluator.result().rows["evaluated"] == 4


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("size", [101, 20_001])
@pytest.mark.parametrize("form", ["plain", "sliced", "multiclass", "table"])
def test_an_interrupted_update_adds_all_or_none(form, size):
    rng = np.random.default_rng(0)
    label, score, key = rng.integers(2, size=size), rng.random(size), rng.integers(5, size=size)
    batch = {
        "plain": {"label": label, "score": score},
        "sliced": {"label": label, "score": score, "by": {"key": key}},
        "multiclass": {"label": key, "pred": key[::-1], "by": {"key": label}},
        "table": {"source": pd.DataFrame({"label": label, "score": score, "key": key}), "by": "key"},
    }[form]
    evaluator = fastcm.Evaluator()
    evaluator.update(**batch)
    once = evaluator.result()
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in rng.uniform(0.0005, 0.01, 12):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    evaluator.update(**batch)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    result = evaluator.result()
    updates, rest = divmod(result.rows["evaluated"], size)
    assert rest == 0
    for part, single in zip([result, *result.slices], [once, *once.slices], strict=True):
        assert part.rows["evaluated"] == updates * single.rows["evaluated"]
        assert part["accuracy"] == pytest.approx(single["accuracy"], rel=1e-12)
