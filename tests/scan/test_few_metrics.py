"""A scan leaves out the statistics that the metrics asked for do not need."""

import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import accuracy_score, log_loss, top_k_accuracy_score

import fastcm
from fastcm.api.evaluation import run_evaluation
from fastcm.options.table import parse_options
from support import assert_metrics, assert_same, binary, multiclass

(Y, P), (CLASS, SHARES) = binary(300), multiclass(300)
COLUMNS = {"label": Y, "score": P, "class": CLASS, "shares": SHARES, "tags": SHARES > 0.3, "key": np.arange(300) % 3}
OF_CLASSES, OF_LABELS = {"label": "class", "score": "shares"}, {"label": "tags", "score": "shares"}
WIDE = 5000


@pytest.mark.parametrize("more", [{}, {"by": "key", "ci": True}])
@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({"metrics": "f1,recall"}, {"losses"}),
        ({"metrics": "roc_auc"}, {"losses"}),
        ({"metrics": "log_loss"}, set()),
        ({"metrics": "f1", "sort": "roc_auc"}, {"losses"}),
        ({"metrics": "f1", "at": "max-f1"}, set()),
        ({"metrics": "f1", "require": "mcc>0"}, set()),
        (OF_CLASSES | {"metrics": "accuracy,top_2_accuracy", "top_k": 2}, {"histogram", "top_scores", "losses"}),
        (OF_CLASSES | {"metrics": "roc_auc_macro"}, {"losses"}),
        (OF_LABELS | {"metrics": "f1_micro,precision"}, {"losses"}),
    ],
)
def test_what_is_shown_is_the_same(options, left_out, more):
    lean, full = (run_evaluation(COLUMNS, parse_options(options | more), only_shown=only) for only in (True, False))
    assert set(full.main.model.state.parts) - set(lean.main.model.state.parts) == left_out
    lean, full = fastcm.Result(lean), fastcm.Result(full)
    assert_same(lean, full)
    assert lean.table() == full.table() and repr(lean) == repr(full)


@pytest.mark.parametrize("logits", [False, True])
def test_more_classes_than_can_be_kept(logits, tmp_path):
    rng = np.random.default_rng(0)
    y, z, w = rng.integers(WIDE, size=60), rng.normal(size=(60, WIDE)), rng.uniform(0.5, 2, 60)
    z[np.arange(60), y] += 3.5
    p, key, names = softmax(z, axis=1), np.arange(60) % 2, "accuracy,top_5_accuracy,log_loss,brier"
    options = {"metrics": names, "top_k": 5, "logits": logits, "ci": True}
    columns = {"label": y, "score": z if logits else p, "weight": w, "by": {"key": key}}
    result = fastcm.evaluate(**columns, **options, worst=2, require="accuracy>0")
    for part, rows in ((result, key >= 0), (result.slices[1], key == 1)):
        given = {"sample_weight": w[rows], "labels": np.arange(WIDE)}
        errors = p[rows] - (y[rows, None] == np.arange(WIDE))
        expected = {
            "accuracy": accuracy_score(y[rows], p[rows].argmax(axis=1), sample_weight=w[rows]),
            "top_5_accuracy": top_k_accuracy_score(y[rows], p[rows], k=5, **given),
            "log_loss": log_loss(y[rows], p[rows], **given),
            "brier": np.average((errors**2).sum(axis=1), weights=w[rows]),
        }
        assert_metrics(part, expected)
        assert list(part.ci) == list(expected)
    assert result.worst_rows[0]["row"] == p[np.arange(60), y].argmin() + 1
    assert (result.classes, result.confusion_matrix, result.warnings) == ([], None, [])
    assert "top_5_accuracy" in repr(result)
    listed = [name for name in result.table()["metric"].to_pylist() if not name.startswith(("gap.", "ratio."))]
    assert sorted(listed) == sorted([*3 * names.split(","), "accuracy>0"])
    assert_same(pickle.loads(pickle.dumps(result)), result)
    (evaluator := fastcm.Evaluator(**options)).update(**columns)
    evaluator.result().save(tmp_path / "a.fcm")
    assert_metrics(fastcm.merge([tmp_path / "a.fcm", result]), result.metrics)
    with pytest.raises(fastcm.InputError, match="at most 4,096 classes"):
        fastcm.load(tmp_path / "a.fcm", require="f1_macro>0")


def test_wide_ties_go_to_the_first_class_and_logits_are_noticed():
    scores = np.full((3, WIDE), 2.0)
    result = fastcm.evaluate(label=[0, 1, 2], score=scores, metrics="accuracy,top_2_accuracy,log_loss", top_k=2)
    assert_metrics(result, {"accuracy": 1 / 3, "top_2_accuracy": 2 / 3, "log_loss": np.nan})
    assert [warning["code"] for warning in result.warnings] == ["scores_out_of_range"]
    with pytest.raises(fastcm.InputError, match="metrics= among accuracy"):
        fastcm.evaluate(label=[0, 1, 2], score=scores, metrics="accuracy,f1_macro")


MANY = 101
FEW_METRICS = {"metrics": "accuracy,top_5_accuracy,f1_macro", "top_k": 5}


def test_many_classes_keep_no_bins_that_no_metric_needs(tmp_path):
    y, p = multiclass(2000, MANY)
    full, lean = (
        fastcm.evaluate(label=y, score=p, top_k=5),
        fastcm.evaluate(label=y, score=p, **FEW_METRICS, require="mcc>0"),
    )
    assert lean.metrics == {name: full[name] for name in FEW_METRICS["metrics"].split(",")}
    assert lean.confusion_matrix is not None and lean.warnings == []
    halves = [fastcm.Evaluator(**FEW_METRICS) for _ in range(2)]
    for half, rows in zip(halves, (slice(1000), slice(1000, None)), strict=True):
        half.update(label=y[rows], score=p[rows])
    assert len(pickle.dumps(halves[0])) < len(pickle.dumps(full)) / 50
    together = fastcm.Evaluator(**FEW_METRICS).merge(halves[0]).merge(pickle.loads(pickle.dumps(halves[1])))
    assert_metrics(together.result(), lean.metrics)

    lean.save(path := tmp_path / "lean.fcm")
    (loaded := fastcm.load(path, ci=True)).report(tmp_path / "report.html")
    assert_metrics(loaded, {"mcc": full["mcc"]})
    assert not {"roc_auc_macro", "log_loss", "brier", "ece"} & set(loaded.metrics)
    for asked in ({"require": "log_loss<9"}, {"metrics": "roc_auc_macro"}, {"at": "max-f1"}, {"calibration": 5}):
        with pytest.raises(fastcm.InputError, match="needs the scores' bins"):
            fastcm.load(path, **asked)
    with pytest.raises(fastcm.InputError, match="needs the scores' bins"):
        lean.curve()
    with pytest.raises(fastcm.InputError, match="does not have"):
        fastcm.evaluate(label=y, score=p, top_k=5, against=path, require="delta.roc_auc_macro>0")
    mixed = fastcm.merge([path, full])
    assert [warning["code"] for warning in mixed.warnings] == ["bins_lost"] and "roc_auc_macro" not in mixed.metrics
    assert_metrics(mixed, {"accuracy": full["accuracy"]})
    assert len(fastcm.trend([full, path]).to_dict()["steps"]) == 2
    assert "accuracy" in repr(fastcm.trend([path, full]))


@pytest.mark.parametrize(("classes", "only_shown"), [(MANY, False), (MANY - 1, None)])
def test_a_state_that_is_saved_or_small_keeps_its_bins(classes, only_shown):
    columns = dict(zip(("label", "score"), multiclass(300, classes), strict=True))
    outcome = run_evaluation(columns, parse_options(FEW_METRICS), only_shown=only_shown)
    assert "histogram" in outcome.main.model.state.parts
