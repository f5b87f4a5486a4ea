"""`--background`, `invalid_rate` and `kappa_quadratic`, against scikit-learn."""

import pickle
from statistics import NormalDist

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import t as student
from sklearn import metrics as sk

import fastcm
import oracles
from support import assert_metrics, assert_same, multiclass

rng = np.random.default_rng(0)
Y, P = multiclass(600, 5)
WEIGHT, SHOP = rng.uniform(0.2, 3, 600), rng.integers(2, size=600)
LETTERS = np.array(list("ABCDE"), object)
TRUTH, CLASSES = LETTERS[Y], list(LETTERS)
FREE_TEXT = np.array([f"I would say {at}" for at in range(600)], object)
ANSWER = np.where(rng.random(600) < 0.2, FREE_TEXT, LETTERS[P.argmax(axis=1)])
OTHER = np.where(rng.random(600) < 0.1, "no", np.where(rng.random(600) < 0.3, TRUTH, ANSWER))
GRADES = ["none", "mild", "moderate", "severe", "fatal"]
Z = NormalDist().inv_cdf(0.975)


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_the_background_is_left_out_as_by_labels(weight, tmp_path):
    result = fastcm.evaluate(Y, P, weight=weight, background=[0, 3], beta=2, ci=True)
    kept, pred = [1, 2, 4], P.argmax(axis=1)
    assert_metrics(result, oracles.averages(Y, pred, weight, labels=kept))
    areas = [sk.roc_auc_score(at == Y, P[:, at], sample_weight=weight) for at in kept]
    assert_metrics(result, {"roc_auc_macro": np.mean(areas), "accuracy": np.average(pred == Y, weights=weight)})
    result.save(tmp_path / "a.fcm")
    assert_same(fastcm.load(tmp_path / "a.fcm"), result)
    assert "Averages leave out 0, 3." in result.markdown()


def test_a_background_of_two_classes_and_one_that_is_none():
    assert fastcm.evaluate([0, 1, 1, 0], pred=[0, 1, 0, 0], background=0)["miou"] == 0.5
    with pytest.raises(fastcm.InputError, match="'o' is none of the classes"):
        fastcm.evaluate(label=["O", "PER"], pred=["O", "O"], background="o")
    with pytest.raises(fastcm.InputError, match=r"needs a multiclass task, but this one is binary\.$"):
        fastcm.evaluate([0, 1], [0.2, 0.7], background=0)


def expected_of(answer, weight):
    one = np.where(np.isin(answer, CLASSES), answer, "?")
    return oracles.averages(TRUTH, one, weight, labels=CLASSES) | {
        "invalid_rate": np.average(one == "?", weights=weight),
        "accuracy": np.average(one == TRUTH, weights=weight),
        "mcc": sk.matthews_corrcoef(TRUTH, one, sample_weight=weight),
        "kappa": sk.cohen_kappa_score(TRUTH, one, sample_weight=weight),
    }


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_an_answer_that_names_no_class_is_wrong_and_no_class(weight, tmp_path):
    options = {"classes": CLASSES, "beta": 2, "ci": True}
    result = fastcm.evaluate(label=TRUTH, pred=ANSWER, weight=weight, by={"shop": SHOP}, **options)
    assert_metrics(result, expected_of(ANSWER, weight))
    assert result.confusion_matrix["classes"] == [each.class_ for each in result.classes] == CLASSES
    counts = sk.confusion_matrix(TRUTH, ANSWER, labels=CLASSES, sample_weight=weight)
    assert result.confusion_matrix["counts"] == pytest.approx(counts)
    assert "name no class" in result.undefined["kappa_quadratic"]
    result.save(tmp_path / "a.fcm")
    assert_same(fastcm.load(tmp_path / "a.fcm"), result)
    evaluator = fastcm.Evaluator(**options)
    for rows in np.array_split(np.arange(600), 7):
        some = {"label": TRUTH[rows], "pred": ANSWER[rows], "weight": None if weight is None else weight[rows]}
        evaluator.update(**some, by={"shop": SHOP[rows]})
        evaluator = pickle.loads(pickle.dumps(evaluator))
    assert_same(evaluator.result(), result, exact=weight is None)


@pytest.mark.filterwarnings("ignore")
def test_paired_errors_with_invalid_answers():
    found = fastcm.compare(label=TRUTH, baseline=ANSWER, candidate=OTHER, predictions=True, classes=CLASSES)
    old, new = (np.where(np.isin(each, CLASSES), each, "?") for each in (ANSWER, OTHER))
    kinds, kind, rows = np.unique((TRUTH + old + new).astype(str), return_index=True, return_counts=True)
    functions = {
        "mcc": sk.matthews_corrcoef,
        "f1_macro": lambda *a, **k: sk.f1_score(*a, labels=CLASSES, average="macro", **k),
    }
    for name, function in functions.items():

        def delta(weight, function=function):
            return np.subtract(*(function(TRUTH[kind], each[kind], sample_weight=weight) for each in (new, old)))

        slopes = np.array([delta(rows + step) - delta(rows) for step in 1e-5 * np.eye(len(kinds))]) / 1e-5
        # The interval allows for one and a half unseen rows that tell the models apart.
        error, quantile = np.sqrt(rows @ slopes**2 + 1.5 / len(TRUTH) ** 2), student.ppf(0.975, len(TRUTH) - 1)
        assert np.ptp(found.delta[name]["ci"]) / 2 / quantile == pytest.approx(error, 1e-3)
    only = [int(((one == TRUTH) & (other != TRUTH)).sum()) for one, other in ((old, new), (new, old))]
    assert list(found.only_right.values()) == only


def test_of_two_classes_an_invalid_answer_is_the_wrong_one():
    label, pred = ["yes", "yes", "no", "no"], ["yes", "?", "no", "maybe"]
    options = {"label": label, "classes": "no,yes", "positive": "yes"}
    assert_metrics(fastcm.evaluate(pred=pred, **options), {"tp": 1, "fp": 1, "fn": 1, "tn": 1, "invalid_rate": 0.5})
    found = fastcm.compare(baseline=np.array(pred), candidate=np.array(label), predictions=True, **options)
    assert list(found.only_right.values()) == [0, 2]


def test_invalid_answers_beside_scores():
    result = fastcm.evaluate(TRUTH, P, pred=ANSWER, classes=CLASSES, beta=2, worst=600)
    assert_metrics(result, expected_of(ANSWER, None))
    assert sum(row["pred"] is None for row in result.worst_rows) == round(600 * result["invalid_rate"])


@pytest.mark.parametrize(
    ("label", "pred", "message"),
    [
        (TRUTH, Y, "not among the classes"),
        (Y, P[:, 0], "not a fraction"),
        (Y, Y + 1, "one too high"),
        (Y, Y - 1, "too low"),
    ],
)
def test_what_is_no_answer_is_still_refused(label, pred, message):
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.evaluate(label=label, pred=pred, classes=sorted(set(label)))


def test_a_broken_night_gets_its_numbers_and_a_gate_needs_the_classes():
    assert fastcm.evaluate(label=TRUTH, pred=FREE_TEXT, classes=CLASSES)["invalid_rate"] == 1
    assert fastcm.evaluate(label=Y, pred=np.where(Y, Y, -1), classes=range(5))["invalid_rate"] == 0.2
    with pytest.raises(fastcm.InputError, match="needs classes"):
        fastcm.evaluate(label=TRUTH, pred=ANSWER, require="invalid_rate<0.1")


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_quadratic_kappa(weight):
    pred, names = P.argmax(axis=1), np.array(GRADES)
    expected = sk.cohen_kappa_score(Y, pred, weights="quadratic", sample_weight=weight)
    order, kind = [2, 0, 1, 4, 3], pd.CategoricalDtype(GRADES, ordered=True)
    frame = {"label": names[Y], "pred": names[pred]}
    calls = [
        {"label": Y**2, "pred": pred**2},
        {"label": Y, "score": P[:, order], "classes": order},
        {"label": names[Y], "score": P, "classes": GRADES},
        frame | {"classes": GRADES},
        {name: pd.Series(values, dtype=kind) for name, values in frame.items()},
        {name: pl.Series(values, dtype=pl.Enum(GRADES)) for name, values in frame.items()},
    ]
    for call in calls:
        assert fastcm.evaluate(**call, weight=weight)["qwk"] == pytest.approx(expected, 1e-12)
    part = fastcm.evaluate(**calls[0], weight=weight, by={"shop": SHOP}).slice(shop=1)
    own = {"sample_weight": None if weight is None else weight[SHOP == 1], "weights": "quadratic"}
    assert part["qwk"] == pytest.approx(sk.cohen_kappa_score(Y[SHOP == 1], pred[SHOP == 1], **own), 1e-12)


def test_an_ordered_categorical_keeps_its_order():
    frame = pd.DataFrame({"label": np.array(GRADES)[Y], "pred": np.array(GRADES)[P.argmax(axis=1)]})
    assert "no known order" in fastcm.evaluate(frame, pred="pred").undefined["kappa_quadratic"]
    frame = frame.astype(pd.CategoricalDtype(GRADES, ordered=True))
    result, evaluator = fastcm.evaluate(frame, pred="pred"), fastcm.Evaluator(pred="pred")
    assert result.confusion_matrix["classes"] == GRADES
    evaluator.update(frame[:2])
    evaluator.update(label=frame["label"][2:], pred=frame["pred"][2:])
    assert_same(evaluator.result(), result)
    # As predict_proba has them, which is not the order of the grades.
    scored = fastcm.evaluate(frame["label"], P[:, np.argsort(GRADES)], classes=sorted(GRADES))
    assert scored["accuracy"] == result["accuracy"] and "no known order" in scored.undefined["kappa_quadratic"]


@pytest.mark.parametrize(("rows", "noise", "noisy"), [(60, 0.5, 1), (60, 2, 1), (400, 1, 1), (100, 9, 0.05)])
def test_the_intervals_cover(rows, noise, noisy):
    def drawn(count):
        label = rng.choice(5, count, p=[0.5, 0.2, 0.15, 0.1, 0.05])
        return label, (label + rng.normal(0.2, noise, count) * (rng.random(count) < noisy)).round().clip(0, 4).astype(
            int
        )

    rng, runs = np.random.default_rng(1), 1000
    kappa, (label, pred) = sk.cohen_kappa_score(*drawn(10**6), weights="quadratic"), drawn(rows * runs)
    options = {"label": label, "classes": range(5), "by": {"run": np.arange(runs).repeat(rows)}, "ci": True}
    invalid = np.where(rng.random(len(label)) < 0.05, -1, pred)
    for name, truth, answers in (("kappa_quadratic", kappa, pred), ("invalid_rate", 0.05, invalid)):
        parts = fastcm.evaluate(pred=answers, metrics=name, **options).slices
        ends = np.array([part.ci[name] for part in parts if name in part.ci])
        assert len(ends) > 0.9 * runs and ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean() >= 0.92
