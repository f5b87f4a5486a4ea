"""The laws, over every registered statistic."""

import io

import numpy as np
import pyarrow as pa
import pytest

import fastcm
from fastcm.options.table import parse_options
from fastcm.state import file
from fastcm.state.merger import merge_states
from fastcm.statistics.contract import STATISTICS
from fastcm.statistics.worst_rows import listed
from support import binary, multiclass

ROWS = 1200
(Y, P), (CLASS, SHARES) = binary(ROWS), multiclass(ROWS)
TABLE = pa.table(
    {
        "label": Y,
        "score": P,
        "class": CLASS,
        "guess": SHARES.argmax(axis=1),
        "shares": SHARES.tolist(),
        "tags": np.where(SHARES > 0.6, -1, SHARES[::-1] > 0.3).tolist(),
        "weight": np.arange(ROWS) % 4 / 3,
        "key": np.arange(ROWS) ** 2 % 7,
        "row": np.arange(ROWS),
        "spent": P * 100 + Y,
    }
)
CALLS = {
    "binary": {},
    "predictions": {"label": "class", "pred": "guess"},
    "multiclass": {"label": "class", "score": "shares", "top_k": 2},
    "multilabel": {"label": "tags", "score": "shares", "ignore_label": -1},
    "amounts": {"amount": "spent"},
    "worst rows": {"worst": 5, "keep": "row"},
    "exact": {"exact": True},
    # States add up to the whole only if no group has rows in two of them.
    "groups": {"group": "row", "top_k": 2},
    "held groups": {"group": "row", "evaluator": True},
}


def saved_of(table, call):
    options = call | {"bins": 32, "slice_bins": 8}
    if not options.pop("evaluator", False):
        return fastcm.evaluate(table, **options)._outcome.main.model.saved()
    (evaluator := fastcm.Evaluator(**options)).update(table)
    return file.Saved(*evaluator._snapshot(), parse_options({}))


def comparable(state, name):
    part = state.parts[name]
    if name == "worst_rows":
        # A row's number moves with it.
        return {"rows": np.array([(row["keep"]["row"], row["score"]) for row in listed(part)])}
    if name == "group_rows":
        return {field: values[part["group_key"].argsort()] for field, values in part.items()}
    # A row's influence on the ranking metrics is taken among the rows of its own state.
    return {field: values for field, values in part.items() if (name, field) != ("groups", "ranking")}


def assert_alike(ours, theirs, name, exact):
    assert (ours.labels, ours.slices) == (theirs.labels, theirs.slices)
    assert ours.parts[name].keys() == theirs.parts[name].keys()
    ours, theirs = comparable(ours, name), comparable(theirs, name)
    for field, array in ours.items():
        tolerance = 0 if exact else 1e-12
        np.testing.assert_allclose(array, theirs[field], tolerance, tolerance, err_msg=field, strict=True)


@pytest.mark.kernels
@pytest.mark.parametrize("name", [name for name, each in STATISTICS.items() if name != "ties" and not each.source])
def test_the_laws(name):
    """Ties need more rows than bins, so test_ties.py has theirs."""
    tried, rng = 0, np.random.default_rng(0)
    for call in (
        call | more for call in CALLS.values() for more in ({}, {"by": "key"}, {"by": "key", "weight": "weight"})
    ):
        saved = saved_of(TABLE, call)
        if name not in (whole := saved.state).parts:
            continue
        tried += 1
        exact = name in ("cells", "class_pairs", "histogram", "top_scores") and "weight" not in call
        file.write(saved, content := io.BytesIO())
        assert_alike(file.read(content.getvalue(), "it").state, whole, name, exact=True)
        shuffled = TABLE.take(rng.permutation(ROWS))
        assert_alike(saved_of(shuffled.to_reader(97), call).state, whole, name, exact)
        a, b, c = (saved_of(shuffled[start:stop], call).state for start, stop in ((0, 9), (9, 500), (500, ROWS)))
        if not STATISTICS[name].merges:
            assert name not in merge_states([a, b]).parts and STATISTICS[name].loss in merge_states([a, b]).notes
            continue
        for order in ([a, b, c], [c, merge_states([b, a])], [merge_states([c, a]), b]):
            assert_alike(merge_states(order), whole, name, exact)
        empty = fastcm.Evaluator()._snapshot()[0]
        assert_alike(merge_states([empty, whole]), whole, name, exact=True)
    assert tried, "Add a call that collects this statistic."
