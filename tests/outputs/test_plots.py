import io

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import fastcm
import support

pytestmark = pytest.mark.filterwarnings("error")


def panels(result):
    return {axes.get_title("left"): axes for axes in result.plot().axes}


def solid(axes):
    return [line.get_xydata().T for line in axes.lines if line.get_linestyle() == "-"]


def labels(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_the_curves_enclose_the_areas_that_scikit_learn_gives(binary):
    drawn = panels(fastcm.evaluate(binary))
    [(fpr, recall)] = solid(drawn["ROC"])
    assert metrics.auc(fpr, recall) == pytest.approx(metrics.roc_auc_score(binary["label"], binary["score"]), abs=1e-3)
    [(recall, precision)] = solid(drawn["Precision and recall"])
    expected = metrics.average_precision_score(binary["label"], binary["score"])
    assert np.diff(recall) @ precision[1:] == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("options", [{}, {"score": "logit", "logits": True}])
def test_calibration_has_groups_of_equal_count(binary, options):
    [(predicted, observed)] = solid(panels(fastcm.evaluate(binary, **options))["Calibration"])
    groups = np.argsort(binary["score"]).reshape(20, -1)
    assert predicted == pytest.approx(binary["score"][groups].mean(axis=1), rel=0.01)
    assert observed == pytest.approx(binary["label"][groups].mean(axis=1), abs=1e-3)


def test_rare_positives_get_log_axes_that_spread_the_scores():
    rng = np.random.default_rng(1)
    score = np.exp(rng.normal(-7.5, 1.1, 200_000))
    label = rng.random(len(score)) < score
    drawn = panels(fastcm.evaluate(label=label, score=score))
    for title in ("Calibration", "Score distribution", "Metrics against the threshold"):
        assert drawn[title].get_xscale() == "log"
    assert drawn["Precision and recall"].get_yscale() == "log"
    edges, shares = solid(drawn["Score distribution"])[1]
    edges = np.unique(edges)
    expected, _ = np.histogram(np.clip(score[~label], edges[0], edges[-1]), edges)
    assert shares[::2] == pytest.approx(expected / expected.sum(), abs=1e-4)
    assert shares.max() < 0.1


def test_models_and_classes_are_overlaid(binary, class_scores):
    roc = panels(fastcm.compare(binary, baseline="weaker", candidate="score"))["ROC"]
    weaker, stronger = (metrics.auc(*line) for line in solid(roc))
    assert labels(roc) == ["baseline", "candidate"]
    assert weaker < stronger

    data = class_scores(30)
    figure = fastcm.evaluate(**data).plot()
    sizes = np.bincount(data["label"])
    assert sorted(sizes[[int(name) for name in labels(figure.axes[0])]]) == sorted(sizes)[-8:]
    assert "of 30" in figure.get_suptitle()


def test_hard_predictions_get_the_matrix():
    [axes] = fastcm.evaluate(label=[1, 1, 1, 0, 0, 0, 0], pred=[1, 0, 0, 0, 0, 0, 0]).plot().axes
    assert [text.get_text() for text in axes.texts] == ["1", "2", "0", "4"]
    assert [text.get_text() for text in axes.get_yticklabels()] == ["actual 1", "actual 0"]


@pytest.mark.parametrize("hard", [False, True])
def test_names_are_not_read_as_math(class_scores, hard):
    names = [r"$\broken{$", "_hidden", "$5 to $10"]
    data = class_scores(3, rows=60)
    label = np.array(names)[data["label"]]
    settings = dict(matplotlib.rcParams.copy())
    options = {"pred": label[::-1]} if hard else {"score": data["score"], "classes": names}
    figure = fastcm.evaluate(label=label, **options).plot()
    figure.savefig(io.BytesIO(), format="svg")
    axes = figure.axes[0]
    assert set([text.get_text() for text in axes.get_yticklabels()] if hard else labels(axes)) == set(names)
    assert dict(matplotlib.rcParams.copy()) == settings


@pytest.mark.parametrize(
    ("label", "score"),
    [
        ([1], [0.5]),
        ([0, 0, 0], [0.0, 0.0, 0.0]),
        ([0, 1, 1], [0.0, 1.0, 1.0]),
        ([0, 1], [-np.inf, np.inf]),
        ([0, 1, 0, 1], [-1.7e308, -2.0, 3.0, 1.7e308]),
        ([0, 1, 0, 1], [5e-324, 1e-310, 1e-300, 1e-200]),
        ([0, 1, 0, 1], [1 - 1e-16, 1 - 1e-15, 1 - 1e-14, 1.0]),
    ],
)
def test_odd_scores_are_drawn_without_a_warning(label, score, tmp_path):
    fastcm.evaluate(label=label, score=score).report(tmp_path / "report.html")
    assert "Score distribution" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("kind", ["roc", "pr", "calibration", "gains", "scores", "confusion"])
def test_each_kind_is_drawn_on_the_users_axes(class_scores, kind):
    (y, p), many = support.binary(), class_scores(3, rows=200)
    for result in (
        fastcm.evaluate(label=y, score=p),
        fastcm.evaluate(**many),
        fastcm.compare(label=y, baseline=p, candidate=p**2),
    ):
        figure = Figure()
        untouched, axes = figure.subplots(2)
        assert result.plot(kind, ax=axes) is figure
        assert (axes.images if kind == "confusion" else axes.lines) and not untouched.has_data()
    assert len(result.plot(kind).axes) == 1


def test_the_heat_map_has_each_share_of_the_true_class(class_scores):
    data = class_scores(30)
    expected = metrics.confusion_matrix(data["label"], data["score"].argmax(axis=1), normalize="true")
    assert np.allclose(fastcm.evaluate(**data).plot("confusion").axes[0].images[0].get_array(), expected)


@pytest.mark.parametrize(("kind", "said"), [("rock", "The kinds are"), ("roc", "has no roc plot")])
def test_a_plot_that_there_is_not_is_refused(kind, said):
    with pytest.raises(fastcm.InputError, match=said):
        fastcm.evaluate(label=[0, 1], pred=[0, 1]).plot(kind)
