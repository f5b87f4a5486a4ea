"""Arrays of more than two axes are never taken for multilabel rows unasked."""

import numpy as np
import pyarrow as pa
import pytest

import fastcm
from support import assert_same

rng = np.random.default_rng(0)
MASK, GUESS = rng.integers(2, size=(2, 3, 4, 5))
SCORE = rng.random(MASK.shape)


def updated(flatten=False, **arrays):
    evaluator = fastcm.Evaluator(flatten=flatten)
    for part in (slice(1), slice(1, None)):
        evaluator.update(**{role: array[part] for role, array in arrays.items()})
    return evaluator.result()


@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 1, 4, 5)])
@pytest.mark.parametrize(("role", "model"), [("pred", GUESS), ("score", SCORE)])
def test_masks_of_zeros_and_ones(shape, role, model):
    arrays = {"label": MASK.reshape(shape), role: model.reshape(shape)}
    rows = {name: array.ravel() for name, array in arrays.items()}
    for call in (fastcm.evaluate, updated):
        with pytest.raises(fastcm.InputError, match="flatten=True"):
            call(**arrays)
        assert_same(call(**arrays, flatten=True), fastcm.evaluate(**rows))

    def compared(arrays, **options):
        models = {"baseline": arrays[role], "candidate": 1 - arrays[role]}
        return fastcm.compare(label=arrays["label"], predictions=role == "pred", **models, **options)

    with pytest.raises(fastcm.InputError, match="flatten=True"):
        compared(arrays)
    assert_same(compared(arrays, flatten=True), compared(rows))


def test_the_other_ways_to_say_what_they_are():
    with pytest.raises(fastcm.InputError, match="flatten=True"):
        fastcm.evaluate(label=255 * MASK, pred=255 * GUESS, positive=255)
    rows = fastcm.evaluate(label=MASK.reshape(-1, 5), score=SCORE.reshape(-1, 5))
    assert_same(fastcm.evaluate(label=MASK, score=SCORE, task="multilabel"), rows)
    pixels = fastcm.evaluate(label=MASK.ravel(), score=SCORE.ravel(), by={"image": np.arange(3).repeat(20)})
    assert_same(fastcm.evaluate(label=MASK, score=SCORE, flatten=True, by={"image": np.arange(3)}), pixels)


def test_a_column_of_tensors():
    table = pa.table(list(map(pa.FixedShapeTensorArray.from_numpy_ndarray, (MASK, SCORE))), ["label", "score"])
    with pytest.raises(fastcm.InputError, match=r"shape \(4, 5\).*flatten=True"):
        fastcm.evaluate(table)


@pytest.mark.parametrize("shape", [(2, 4, 5), (2, 3, 3), (20, 3)])
@pytest.mark.parametrize("flatten", [False, True])
def test_scores_with_the_classes_first(shape, flatten):
    label, last = rng.integers(3, size=shape), rng.dirichlet([1] * 3, shape)
    with pytest.raises(fastcm.InputError, match="classes go last"):
        fastcm.evaluate(label=label, score=np.moveaxis(last, -1, 1), flatten=flatten)
    expected = fastcm.evaluate(label=label.ravel(), score=last.reshape(-1, 3))
    assert_same(fastcm.evaluate(label=label, score=last, flatten=flatten), expected)
