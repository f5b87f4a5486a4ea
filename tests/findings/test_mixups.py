"""Each mix-up is refused in every form, unless it is accepted. Correct input is not, however odd."""

import pickle
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from fastcm.options.refusals import MIX_UPS
from support import binary, command, multiclass, sigmoid


def mixups(result):
    return {warning["code"]: warning["message"] for warning in result.warnings if warning["code"] in MIX_UPS}


def accepted(**keywords):
    return mixups(fastcm.evaluate(**keywords, accept=MIX_UPS))


def found(source=None, **keywords):
    """The code that the refusal names. With that accepted, the result has its warning."""
    try:
        fastcm.evaluate(source, **keywords)
    except fastcm.InputError as error:
        [code] = re.findall(r"accept[ =]'?(\w+)", str(error))
        assert code in mixups(fastcm.evaluate(source, **keywords, accept=MIX_UPS))
        return [code]
    return []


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
    with pytest.raises(fastcm.InputError, match=r"For candidate: .*confidence"):
        fastcm.compare(label=y, baseline=sigmoid(z), candidate=sigmoid(np.abs(z)))
    fastcm.evaluate(label=y, score=sigmoid(np.abs(z)), accept="score_is_confidence").save(tmp_path / "a.fcm")
    evaluator = fastcm.Evaluator().merge(fastcm.load(tmp_path / "a.fcm"))
    for result in (
        fastcm.load(tmp_path / "a.fcm", accept="padding_label"),
        fastcm.merge([tmp_path / "a.fcm", fastcm.evaluate(label=[0, 1], score=[0.6, 0.7])]),
        fastcm.trend([tmp_path / "a.fcm"]),
        pickle.loads(pickle.dumps(evaluator)).result(),
    ):
        assert "1 - confidence" in mixups(result)["score_is_confidence"]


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
        assert "--task multiclass" in accepted(label=hot[y], **form)["one_hot_labels"]
        assert found(label=hot[y], **form) == ["one_hot_labels"]
        assert found(label=hot[y], **form, task="multilabel") == []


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
    rows = {"label": np.array(labels)[y], "pred": np.array(predictions)[(z > 0) * 1]}
    assert found(**rows) == ["coded_differently"]
    stray = next(name for name in predictions if name not in labels)
    assert f"such as {stray!r}" in accepted(**rows)["coded_differently"]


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
    assert found(**rows) == ["padding_label"]
    message = accepted(**rows)["padding_label"]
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
def test_ordinary_input_is_not_refused(seeds):
    for seed in seeds:
        for keywords in ordinary(np.random.default_rng(seed)):
            assert found(**keywords) == [], seed


def poor_models(rng):
    """Untrained and broken ones, whose numbers are bad but right."""
    rows, classes = int(rng.choice([20, 200, 5000])), int(rng.choice([3, 10, 100]))
    y, kind = (
        rng.random(rows) < rng.choice([0, 0.02, 0.3, 0.7]),
        rng.choice(classes, rows, p=rng.dirichlet([2] * classes)),
    )
    z = rng.normal(rng.uniform(-1, 1), rng.choice([0, 0.003, 0.03, 0.1]), rows)
    logits = rng.normal(rng.normal(0, 0.1, classes), rng.choice([0, 0.01, 0.1]), (rows, classes))
    yield {"label": y, "score": sigmoid(z)}
    yield {"label": y, "score": sigmoid(z), "pred": rng.random(rows) < 0.5}
    yield {"label": y, "score": z, "logits": True}
    yield {"label": y, "score": logits[:, :2], "logits": True}
    yield {"label": y, "score": rng.random(rows)}
    yield {"label": y, "score": sigmoid(np.maximum(rng.normal(0, 2, rows), 0))}
    yield {"label": np.where(y, "spam", "ham"), "score": sigmoid(z), "positive": "spam"}
    yield {"label": kind, "score": logits, "logits": True}
    yield {"label": kind, "pred": logits.argmax(axis=1)}
    yield {"label": kind, "pred": rng.integers(1000, size=rows)}
    yield {"label": [f"class_{at}" for at in kind], "pred": ["unknown"] * rows}
    yield {"label": [f"class_{at}" for at in kind], "score": sigmoid(z), "task": "binary", "positive": "class_100"}


@pytest.mark.parametrize("seeds", np.arange(80).reshape(4, -1).tolist(), ids=lambda seeds: str(seeds[0]))
def test_poor_models_get_their_numbers(seeds):
    for seed in seeds:
        for keywords in poor_models(np.random.default_rng(seed)):
            assert found(**keywords) == [], seed


@pytest.mark.parametrize("other", ["Cat", "cat ", " cat", "CAT."])
def test_labels_that_differ_in_case_or_spacing(other):
    label = ["cat", "dog", "owl"] * 10
    assert found(label=[*label, other], pred=[*label, "cat"]) == ["look_alikes"]
    assert found(label=label, pred=[other, *label[1:]]) == ["look_alikes"]
    rows = {"label": [*label, other], "score": np.linspace(0, 1, 31), "task": "binary"}
    assert found(**rows, positive="cat") == ["look_alikes"]
    assert found(**rows, positive="dog") == []


def test_classes_that_differ_in_case_on_purpose():
    assert found(label=list("aAbB"), pred=list("AAbB")) == []
    assert found(label=["us", "US"], pred=["us", "us"], classes=["us", "US"]) == []


@pytest.mark.parametrize(
    ("labels", "positive", "task", "refused"),
    [
        (["ham", "spam"], "Spam", None, True),
        (["ham", "spam"], "junk", None, True),
        (["spam"], "SPAM", None, True),
        (["ham", "spam", "ad"], "spma", "binary", True),
        (["ok", "fraud", "late"], "frauds", "binary", True),
        (["ham"], "spam", None, False),
        (["normal"], "abnormal", None, False),
        (["not_fraud"], "fraud", None, False),
        (["grade_a", "grade_b"], "grade_c", "binary", False),
    ],
)
def test_a_positive_label_that_no_row_has(labels, positive, task, refused):
    rows = {"label": labels * 6, "score": np.linspace(0, 1, 6 * len(labels)), "positive": positive, "task": task}
    assert found(**rows) == ["absent_positive"] * refused


def test_two_scores_whose_order_is_in_doubt():
    rows = {"label": ["cat", "dog"], "score": [[0.9, 0.1], [0.2, 0.8]]}
    assert found(**rows, positive="cat") == ["assumed_element"]
    assert found(**rows, positive="dog") == []
    assert fastcm.evaluate(**rows, positive="cat", classes=["cat", "dog"])["roc_auc"] == 1


@pytest.mark.parametrize(
    "first",
    [
        {"label": [0, 1, 2, -100], "pred": [0, 1, 2, 2]},
        {"label": ["cat", "Cat"], "pred": ["cat", "cat"]},
        {"label": [0, 1], "score": [[0.5, 0.3, 0.2], [0.1, 0.7, 0.2]]},
    ],
)
def test_the_first_rows_suffice(first):
    def batches():
        yield pa.table(first)
        for _ in range(1000):
            yield pa.table({name: values * 1000 for name, values in first.items()})
        raise AssertionError("All of the rows were read.")

    with pytest.raises(fastcm.InputError, match="accept"):
        fastcm.evaluate(batches(), **({"pred": "pred"} if "pred" in first else {"logits": True}))


def test_a_run_for_one_metric_is_refused_too(tmp_path):
    y, z = calibrated(np.random.default_rng(0), 1000)
    pq.write_table(pa.table({"label": y, "score": sigmoid(z)}), tmp_path / "p.parquet")
    for metric in ("f1", "log_loss"):
        run = command("eval", tmp_path / "p.parquet", "--logits", "--metrics", metric)
        assert (run.returncode, "--accept probabilities_as_logits" in run.stderr) == (2, True)
    assert "Did you mean 'padding_label'" in command("eval", tmp_path / "p.parquet", "--accept", "padding").stderr


def test_a_label_past_the_floats_is_a_class():
    assert fastcm.evaluate(label=[10**400, 1, 2], pred=[1, 1, 2])["accuracy"] == pytest.approx(2 / 3)
