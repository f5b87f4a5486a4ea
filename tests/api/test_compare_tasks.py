"""`compare` on multiclass and multilabel models, and on hard predictions."""

import pickle
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import fastcm
import oracles
from support import assert_paired, assert_same, multiclass, of_a_class, sigmoid

pytestmark = pytest.mark.kernels
ROWS = 240


def classes(rows=ROWS, seed=0):
    y, old = multiclass(rows, 4, seed)
    odds = old * np.exp(np.random.default_rng(seed + 1).normal(0.4 * np.eye(4)[y], 0.8))
    return {"label": y, "baseline": old, "candidate": odds / odds.sum(axis=1, keepdims=True)}


def labels(rows=ROWS, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random((rows, 3)) < [0.2, 0.4, 0.6]).astype(int)
    shared = rng.normal(1.5 * y - 0.8) + rng.normal(size=(rows, 1))
    return {"label": y, "baseline": sigmoid(rng.normal(shared)), "candidate": sigmoid(rng.normal(shared + y / 3))}


def predicted(data):
    decide = (lambda p: p.argmax(axis=1)) if data["label"].ndim == 1 else (lambda p: (p >= 0.5).astype(int))
    return data | {side: decide(data[side]) for side in ("baseline", "candidate")}


def weights(rows=ROWS):
    return np.random.default_rng(5).choice([0.5, 1.0, 3.0], rows)


def assert_interval(comparison, name, delta, error, w):
    """A mean over classes allows for one and a half rows more that could tell the models apart."""
    rows = w.sum() ** 2 / (w @ w)
    assert_paired(comparison, name, delta, np.hypot(error, np.sqrt(1.5) / rows), rows, 1e-6)


@pytest.mark.parametrize("logits", [False, True])
def test_the_measures_of_a_row_get_paired_tests(logits):
    y, *sides = (data := classes()).values()
    given = data | {side: np.log(data[side]) + 3 for side in ("baseline", "candidate")} if logits else data
    c = fastcm.compare(**given, top_k=2, logits=logits)
    own = [p[np.arange(ROWS), y] for p in sides]
    losses = {"log_loss": [-np.log(p) for p in own], "brier": [((p - np.eye(4)[y]) ** 2).sum(axis=1) for p in sides]}
    for name, (old, new) in losses.items():
        assert_paired(c, name, np.mean(new - old), stats.sem(new - old), ROWS)
        assert c.delta[name]["p_value"] == pytest.approx(stats.ttest_rel(new, old).pvalue, abs=1e-4)
    for name, k in (("top_2_accuracy", 2), ("accuracy", 1)):
        old, new = ((p > of_truth[:, None]).sum(axis=1) < k for p, of_truth in zip(sides, own, strict=True))
        gain = new.astype(int) - old
        assert_paired(
            c,
            name,
            gain.mean(),
            stats.sem(gain) if k > 1 else np.hypot(stats.sem(gain, ddof=0), np.sqrt(1.5) / ROWS),
            ROWS,
        )
        assert c.delta[name]["p_value"] == pytest.approx(stats.binomtest(np.sum(gain > 0), np.sum(gain != 0)).pvalue)
    assert c.only_right == {"baseline": np.sum(gain < 0), "candidate": np.sum(gain > 0)}
    assert_same(c.candidate, fastcm.evaluate(label=y, score=given["candidate"], top_k=2, logits=logits))


@pytest.mark.parametrize(
    ("make", "name", "oracle", "keywords"),
    [
        (classes, "f1_macro", metrics.f1_score, {"average": "macro"}),
        (classes, "mcc", metrics.matthews_corrcoef, {}),
        (labels, "f1_micro", metrics.f1_score, {"average": "micro"}),
        (labels, "hamming_loss", metrics.hamming_loss, {}),
    ],
)
def test_metrics_over_all_classes_vary_as_the_rows_weights_move_them(make, name, oracle, keywords):
    data, w = make(80), weights(80)
    y, old, new = predicted(data).values()

    def delta(w):
        return oracle(y, new, sample_weight=w, **keywords) - oracle(y, old, sample_weight=w, **keywords)

    value = delta(w)
    error = np.linalg.norm([(delta(w * (1 + 1e-7 * row)) - value) / 1e-7 for row in np.eye(80)])
    assert_interval(fastcm.compare(**data, weight=w), name, value, error, w)
    assert_interval(fastcm.compare(**predicted(data), predictions=True, weight=w), name, value, error, w)


@pytest.mark.parametrize("make", [classes, labels])
@pytest.mark.parametrize("name", ["roc_auc_macro", "roc_auc_weighted", "average_precision_weighted"])
def test_ranking_averages_vary_as_the_rows_weights_move_them(make, name):
    data, w = make(80, seed=2), weights(80) ** 0.5
    (y, old, new), (metric, _, average) = data.values(), name.rpartition("_")
    y = np.eye(4, dtype=int)[y] if y.ndim == 1 else y

    def delta(w):
        of_classes = [
            [oracles.ranking_metrics(own, scores, w)[metric] for own, scores in zip(y.T, side.T, strict=True)]
            for side in (old, new)
        ]
        return np.average(np.diff(of_classes, axis=0)[0], weights=w @ y if average == "weighted" else None)

    value = delta(w)
    error = np.linalg.norm([(delta(w * (1 + 1e-7 * row)) - value) / 1e-7 for row in np.eye(80)])
    assert_interval(fastcm.compare(**data, weight=w), name, value, error, w)


def test_each_label_is_a_comparison_of_its_own_known_rows():
    data, w, k = labels(), weights(), np.arange(ROWS) % 2
    data["label"][::7, 1] = -100
    c = fastcm.compare(**data, weight=w, by={"k": k}, ignore_label=-100)
    for label in range(3):
        own = {role: values[:, label] for role, values in data.items()}
        alone = fastcm.compare(**own, weight=w, by={"k": k}, ignore_label=-100)
        for ours, theirs in zip([c, *c.slices], [alone, *alone.slices], strict=True):
            found = ours.classes[label]
            assert_same([found.delta, found.only_right], [of_a_class(theirs.delta), theirs.only_right], exact=False)


def test_only_right_counts_rows_with_every_label_right():
    data, w = labels(), weights()
    y, old, new = predicted(data).values()
    old, new = (old == y).all(axis=1), (new == y).all(axis=1)
    c = fastcm.compare(**data, weight=w)
    assert c.only_right == {"baseline": w[old & ~new].sum(), "candidate": w[new & ~old].sum()}
    exact = stats.binomtest(np.sum(new & ~old), np.sum(new != old)).pvalue
    assert fastcm.compare(**data, weight=np.full(ROWS, 2.5)).delta["subset_accuracy"]["p_value"] == pytest.approx(exact)


def test_each_class_is_compared_against_the_rest():
    data, w = classes(), weights()
    c, hard = fastcm.compare(**data, weight=w), predicted(data)
    for label, found in enumerate(c.classes):
        by_score = fastcm.compare(
            label=data["label"] == label, **{side: data[side][:, label] for side in ("baseline", "candidate")}, weight=w
        )
        by_count = fastcm.compare(**{role: (values == label) * 1.0 for role, values in hard.items()}, weight=w)
        assert found.class_ == label
        for expected, names in ((by_score, ("roc_auc", "log_loss")), (by_count, ("f1", "recall", "accuracy", "fp"))):
            assert_same(*({name: each.delta[name] for name in names} for each in (found, expected)), exact=False)


@pytest.mark.parametrize("named", [False, True])
def test_binary_predictions_are_scores_of_0_and_1(named):
    data = {role: values[:, 0] for role, values in predicted(labels()).items()}
    options = {"weight": weights(), "by": {"k": np.arange(ROWS) % 3}}
    given = {role: np.array(["spam", "ham"])[1 - values] for role, values in data.items()} if named else data
    c = fastcm.compare(**given, predictions=True, positive="spam" if named else None, **options)
    scored = fastcm.compare(**data, **options)
    assert "roc_auc" not in c.delta
    for ours, theirs in zip([c, *c.slices], [scored, *scored.slices], strict=True):
        expected = {name: theirs.delta[name] for name in ours.delta}
        assert_same([ours.delta, ours.only_right], [expected, theirs.only_right], exact=False)


@pytest.mark.parametrize("make", [classes, labels])
@pytest.mark.parametrize("hard", [False, True])
def test_a_slice_is_the_comparison_of_its_rows(make, hard):
    data, w, k = predicted(make()) if hard else make(), weights(), np.arange(ROWS) % 3
    if hard and make is classes:
        # One slice lacks a class, and another has one that only the baseline names.
        k[np.any([values == 1 for values in data.values()], axis=0) & (k == 2)] = 0
        data["baseline"][np.flatnonzero(k == 1)[:3]] = 7
    c = fastcm.compare(**data, weight=w, by={"k": k}, predictions=hard)
    for key, ours in enumerate(c.to_dict()["slices"]):
        own = {role: values[k == key] for role, values in data.items()}
        theirs = fastcm.compare(**own, weight=w[k == key], predictions=hard).to_dict()
        for part in (ours, theirs):
            part["classes"] = [(each["class"], each["delta"])[at] for each in part["classes"] for at in (0, 1)]
        keys = ("delta", "only_right", "classes")
        assert_same(*([each[name] for name in keys] for each in (ours, theirs)), exact=False)


def test_the_confusions_that_changed_most():
    y, old, new = (np.array(list("abcde"))[values] for values in predicted(classes()).values())
    new[:5] = "e"
    c = fastcm.compare(label=y, baseline=old, candidate=new, predictions=True)
    before, after = (Counter(zip(y.tolist(), pred.tolist(), strict=True)) for pred in (old, new))
    changed = {pair for pair in before | after if pair[0] != pair[1] and before[pair] != after[pair]}
    found = {(each["actual"], each["predicted"]): each for each in c.changed_confusions}
    assert set(found) == changed
    for pair, each in found.items():
        assert [each["baseline"], each["candidate"], each["delta"]] == [
            before[pair],
            after[pair],
            after[pair] - before[pair],
        ]
    assert (np.diff([abs(each["delta"]) for each in found.values()]) <= 0).all()
    assert [each.class_ for each in c.classes] == list("abcd")


def test_the_table_the_curve_and_a_pickle_have_the_classes():
    c = fastcm.compare(**classes(), by={"k": np.arange(ROWS) % 2}, require="delta.f1_macro>=-1", ci=True)
    rows = {(row["slice"], row["class"], row["metric"]): row for row in c.table().to_pylist()}
    assert rows["1", "2", "delta.f1"]["ci_lower"] == c.slices[1].classes[2].delta["f1"]["ci"][0]
    assert rows[None, None, "delta.accuracy"]["value"] == c.delta["accuracy"]["value"]
    assert {row["metric"] for row in c.classes[0].table().to_pylist()} >= {"delta.f1", "baseline.f1"}
    assert set(c.curve()["model"].to_pylist()) == {"baseline", "candidate"}
    assert c.checks[0]["verdict"] == "pass"
    for part in (c, c.slices[1], c.slices[1].classes[2]):
        assert_same(pickle.loads(pickle.dumps(part)), part)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"candidate": classes()["candidate"][:, :3]}, "do not fit each other"),
        ({"candidate": classes()["candidate"][:, 0]}, "do not fit each other"),
        (predicted(classes()), "To compare hard predictions, pass predictions=True"),
        ({"predictions": True}, "leave predictions=True out"),
        ({"require": "delta.roc_auc>0"}, "roc_auc_macro"),
        (predicted(classes()) | {"predictions": True, "require": "delta.f1>0"}, "f1_macro"),
        (predicted(classes()) | {"predictions": True, "at": "max-f1"}, "at= needs scores.* leave predictions=True out"),
    ],
)
def test_what_cannot_be_compared_is_refused(change, message):
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.compare(**classes() | change)
