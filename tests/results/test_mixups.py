"""Each mix-up gets its warning in every form, and ordinary input gets none."""

import numpy as np
import pyarrow as pa
import pytest

import fastcm
from support import binary, multiclass, sigmoid

MIXUPS = {"score_is_confidence", "one_hot_labels", "coded_differently", "padding_label", "probabilities_as_logits"}


def mixups(result):
    return {warning["code"]: warning["message"] for warning in result.warnings if warning["code"] in MIXUPS}


def found(**keywords):
    return list(mixups(fastcm.evaluate(**keywords)))


def calibrated(rng, shape, centre=0.0, spread=2.0):
    """Labels, and their true logits."""
    z = rng.normal(centre, spread, shape)
    return (rng.random(shape) < sigmoid(z)).astype(int), z


def calibrated_classes(rng, rows, classes, spread):
    z = rng.normal(0, spread, (rows, classes))
    return (z + rng.gumbel(size=z.shape)).argmax(axis=1), z


@pytest.mark.parametrize("centre", [-4, -1, 0, 0.4])
@pytest.mark.parametrize("with_pred", [False, True])
def test_confidence_in_the_predicted_class(centre, with_pred):
    rng = np.random.default_rng(0)
    y, z = calibrated(rng, 2000, centre)
    rows, sure = {"label": y, "pred": z >= 0 if with_pred else None}, sigmoid(np.abs(z))
    for form in (
        {"score": sure},
        {"score": sure.round(2), "weight": rng.random(2000), "by": {"k": np.arange(2000) % 3}},
        {"score": 100 * sure},
        {"score": np.log(sure)},
        {"score": np.abs(z), "logits": True},
    ):
        assert found(**rows, **form) == ["score_is_confidence"]


def test_confidence_in_other_tasks_comparisons_and_states(tmp_path):
    rng = np.random.default_rng(1)
    y, z = calibrated(rng, (1000, 3))
    assert found(label=y, score=sigmoid(np.abs(z))) == ["score_is_confidence"]
    kind, p = multiclass(1000)
    one = {"label": kind, "pred": p.argmax(axis=1), "task": "binary", "positive": 2}
    assert found(**one, score=p.max(axis=1)) == ["score_is_confidence"]
    assert found(**one, score=p[:, 2]) == []
    y, z = y[:, 0], z[:, 0]
    both = fastcm.compare(label=y, baseline=sigmoid(z), candidate=sigmoid(np.abs(z)))
    assert mixups(both)["score_is_confidence"].startswith("For the candidate")
    fastcm.evaluate(label=y, score=sigmoid(np.abs(z))).save(tmp_path / "a.fcm")
    assert "1 - confidence" in mixups(fastcm.load(tmp_path / "a.fcm"))["score_is_confidence"]


def test_high_scores_that_are_no_confidence():
    rng = np.random.default_rng(2)
    y, z = calibrated(rng, 3000)
    similarity = 0.5 + sigmoid(z) / 2
    assert found(label=y, score=similarity) == []
    assert found(label=y, score=similarity, pred=similarity > 0.8) == []
    assert found(label=y[z > 0], score=sigmoid(z[z > 0])) == []
    overconfident = pa.table({"label": y, "score": sigmoid(z / 4 + rng.normal(0, 3, 3000))})
    assert mixups(fastcm.evaluate(overconfident, where="score>=0.5")) == {}


def test_one_hot_labels():
    y, p = multiclass()
    hot = np.eye(4, dtype=int)
    for form in (
        {"score": p},
        {"score": np.log(p) + 2, "logits": True},
        {"pred": hot[p.argmax(axis=1)]},
        {"score": p, "threshold": 0.2, "weight": np.arange(300) / 7, "by": {"k": np.arange(300) % 5}},
    ):
        assert "--task multiclass" in mixups(fastcm.evaluate(label=hot[y], **form))["one_hot_labels"]


def test_one_label_a_row_on_average_is_not_one_hot():
    y = np.tile([[0, 0, 0], [1, 1, 0], [0, 0, 1]], (20, 1))
    for pred in (y, 0 * y, 0 * y + 1):
        assert found(label=y, pred=pred) == []


@pytest.mark.parametrize("centre", [-5, 0, 5])
@pytest.mark.parametrize(
    ("labels", "predictions"),
    [
        ([-1, 1], [0, 1]),
        ([0, 1], [-1, 1]),
        ([1, 2], [0, 1]),
        ([False, True], [1, 2]),
        ([0, 1], ["LABEL_0", "LABEL_1"]),
        ([0, 1], ["[0]", "[1]"]),
        (["ham", "spam"], [0, 1]),
        (["ham", "spam"], ["['ham']", "['spam']"]),
        (["neg", "pos"], ["negative", "positive"]),
    ],
)
def test_two_classes_coded_differently(labels, predictions, centre):
    y, z = calibrated(np.random.default_rng(3), 1000, centre)
    result = fastcm.evaluate(label=np.array(labels)[y], pred=np.array(predictions)[(z > 0) * 1])
    stray = next(name for name in predictions if name not in labels)
    assert f"such as {stray!r}" in mixups(result)["coded_differently"]


def test_other_codings():
    y, p = multiclass(400, 30)
    pred = p.argmax(axis=1)
    assert found(label=y + 1, pred=pred, weight=p[:, 0]) == ["coded_differently"]
    y, p = binary()
    assert found(label=y + 1, pred=(p > 0.5) * 1, task="binary", positive=1) == ["coded_differently"]
    assert found(label=2 * y - 1, pred=(p > 0.5) * 1, task="binary", positive=1) == []
    assert found(label=y, pred=np.where(p < 0.6, -1, p > 0.7)) == []


@pytest.mark.parametrize("padding", [-100, -1, -999, 255, "<pad>", "[PAD]"])
def test_padding(padding):
    y, p = multiclass()
    label = [padding if at % 3 == 0 else type(padding)(value) for at, value in enumerate(y.tolist())]
    rows = {"label": label, "pred": p.argmax(axis=1)}
    message = mixups(fastcm.evaluate(**rows))["padding_label"]
    assert "33.3%" in message
    assert f"--ignore-label={padding!r}" in message
    assert found(**rows, ignore_label=padding) == []


def test_padding_among_the_negatives_and_labels_that_are_no_padding():
    y, p = binary()
    assert found(label=np.where(p < 0.2, -100, y), score=p, task="binary", positive=1) == ["padding_label"]
    for classes in ([-1, 0, 1], [-100, 0, 100], [-2, -1, 0, 1, 2], list(range(255, -1, -1)), [999, 100, 500]):
        label = np.repeat(classes, 30)
        assert found(label=label, pred=np.where(label == classes[0], classes[1], label)) == []


@pytest.mark.parametrize("centre", [-5, 0, 3])
def test_probabilities_as_logits(centre):
    y, z = calibrated(np.random.default_rng(4), (500, 3), centre)
    p = sigmoid(z)
    for rows in (
        {"label": y[:, 0], "score": p[:, 0]},
        {"label": y[:, 0], "score": p[:, 0].astype("f4"), "weight": p[:, 1]},
        {"label": y[:, 0], "score": np.column_stack([1 - p[:, 0], p[:, 0]])},
        {"label": y, "score": p},
    ):
        assert found(**rows, logits=True) == ["probabilities_as_logits"]


@pytest.mark.parametrize("classes", [3, 10, 100])
@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_class_probabilities_as_logits(classes, dtype):
    y, p = multiclass(500, classes)
    for label in (y, np.roll(y, 1)):
        assert found(label=label, score=p.astype(dtype), logits=True) == ["probabilities_as_logits"]


def ordinary(rng):
    rows = int(rng.choice([2, 4, 8, 15, 30, 100, 1000]))
    spread, classes = rng.choice([0.1, 0.3, 1, 3]), int(rng.choice([3, 5, 30]))
    extras = {"weight": rng.lognormal(size=rows)} if rng.random() < 0.3 else {}
    extras |= {"by": {"k": rng.integers(3, size=rows)}} if rng.random() < 0.3 else {}
    y, z = calibrated(rng, rows, rng.choice([-6, -3, 0, 0.5, 3]), spread)
    kind, logits = calibrated_classes(rng, rows, classes, spread)
    tags, tag_logits = calibrated(rng, (rows, classes), rng.choice([-3, -1, 0.5]), spread)
    for form in (
        {"label": y, "score": sigmoid(z)},
        {"label": y, "score": sigmoid(z), "pred": z > np.median(z)},
        {"label": y, "score": z, "logits": True},
        {"label": kind, "score": logits, "logits": True},
        {"label": kind - 1, "pred": logits.argmax(axis=1) - 1},
        {"label": [f"class_{at}" for at in kind], "pred": [f"class_{at}" for at in logits.argmax(axis=1)]},
        {"label": tags, "score": tag_logits, "logits": True},
    ):
        yield form | extras


@pytest.mark.parametrize("seeds", np.arange(120).reshape(4, -1).tolist(), ids=lambda seeds: str(seeds[0]))
def test_ordinary_input_gets_no_warning(seeds):
    for seed in seeds:
        for keywords in ordinary(np.random.default_rng(seed)):
            assert mixups(fastcm.evaluate(**keywords)) == {}, seed
