"""Exact runs against scikit-learn and slow obvious code, with so little memory that every path is taken."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastcm
from fastcm.passes.exact import exact_pass, external_sort, first_pass
from fastcm.passes.exact.external_sort import Budget
from fastcm.passes.exact.score_order import ScoreRanges, stable_sort
from oracles import ranking_metrics
from support import assert_metrics, assert_same, awkward_scores, binary, multiclass, seeds, sigmoid

pytestmark = pytest.mark.kernels

JOINING = ["precision>=0.6", "precision>=0", "recall>=0.8", "recall>=1", "recall>=0", "fpr<=0.1", "fpr<=0", "fpr<=1"]
JOINING += ["max-f1", "max-mcc", "max-youden", "cost=1:5", "cost=0:1", "cost=1:0"]
ANYWHERE = ["top=0.3", "top=1", "threshold=0.375"]
COARSE = {"bins": 4, "exact": True}
CELLS = ("tp", "fp", "fn", "tn")


def cramp(patch, chunk=200, sort_rows=150, stretches=1, range_rows=700):
    """Make a few thousand rows take the paths of billions."""
    patch.setattr(exact_pass, "share_out", lambda memory, threads, *_: Budget(threads, 0, chunk, sort_rows, stretches))
    patch.setattr(first_pass, "_RANGE_ROWS", range_rows)
    patch.setattr(external_sort, "_MOST_PIVOTS", 3)


def mass_by_score(y, score, w):
    mass = {}
    for label, value, weight in zip(y.tolist(), score.tolist(), [1] * len(y) if w is None else w.tolist(), strict=True):
        if weight:
            mass.setdefault(value, [0, 0])[label] += weight
    return mass


def slow_point(rule, mass):
    """The threshold and the four cells that a rule picks, in exact arithmetic; None if it is out of reach."""
    negatives, positives = (sum(pair[label] for pair in mass.values()) for label in (0, 1))
    kind, _, text = rule.partition("=")
    best, tp, fp = None, 0, 0
    # A cost rule may flag nothing.
    mass = {np.inf: [0, 0]} | mass if kind == "cost" and mass else mass
    for threshold in sorted(mass, reverse=True):
        fp, tp = fp + mass[threshold][0], tp + mass[threshold][1]
        cells = tp, fp, positives - tp, negatives - fp
        merit = slow_merit(kind, text, threshold, *cells)
        if merit is not None and (best is None or merit > best[0]):
            best = merit, threshold, cells
    return best and best[1:]


def slow_merit(kind, text, threshold, tp, fp, fn, tn):
    match kind:
        case "precision>":
            return tp if tp / (tp + fp) >= float(text) else None
        case "fpr<":
            return tp if fp + tn and fp / (fp + tn) <= float(text) else None
        case "recall>":
            return 0 if tp + fn and tp / (tp + fn) >= float(text) else None
        case "top":
            return 0 if (tp + fp) / (tp + fp + fn + tn) >= float(text) else None
        case "threshold":
            return -threshold if threshold >= float(text) else None
        case "cost":
            return -sum(int(price) * errors for price, errors in zip(text.split(":"), (fp, fn), strict=True))
        case "max-f1":
            return Fraction(2 * tp, 2 * tp + fp + fn)
        case "max-youden":
            return tp * (fp + tn) - fp * (tp + fn) if tp + fn and fp + tn else None
    lead, spread = tp * tn - fp * fn, (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return Fraction(lead * abs(lead), spread) if spread else None


def assert_exact(result, y, score, w=None, max_fpr=None):
    """`w` holds whole numbers if the result has operating points."""
    expected = ranking_metrics(y, score, w, max_fpr)
    assert_metrics(result, expected, 1e-12)
    assert result.bounds == {name: [result[name]] * 2 for name, value in expected.items() if value == value}
    mass = result.operating_points and mass_by_score(y, score, w)
    for point in result.operating_points:
        found = None if point.threshold is None else (point.threshold, tuple(map(point.metrics.get, CELLS)))
        assert found == slow_point(point.rule, mass), point.rule


@settings(max_examples=20)
@given(seeds, st.booleans(), st.booleans(), st.booleans())
def test_any_scores_in_any_slices(seed, weighted, sliced, anywhere):
    rng = np.random.default_rng(seed)
    y = (rng.random(2500) < rng.choice([0.03, 0.4, 0.95])).astype(int)
    score, part = awkward_scores(rng, y), rng.choice(4, len(y), p=[0.7, 0.25, 0.048, 0.002])
    w = rng.integers(0, 5, len(y)) if weighted else None
    options = {"at": JOINING + ANYWHERE * anywhere, "max_fpr": 0.2, "bins": int(rng.choice([4, 60])), "slice_bins": 8}
    with pytest.MonkeyPatch.context() as patch:
        cramp(patch, sort_rows=int(rng.choice([100, 5000])), range_rows=int(rng.choice([700, 10**6])))
        by = {"part": part} if sliced else None
        result = fastcm.evaluate(label=y, score=score, weight=w, by=by, exact=True, **options)
    assert_exact(result, y, score, w, 0.2)
    for of_slice in result.slices:
        rows = part == of_slice.by["part"]
        if w is None or w[rows].any():
            assert_exact(of_slice, y[rows], score[rows], None if w is None else w[rows], 0.2)


@given(seeds, st.sampled_from([np.float32, np.float64]))
def test_rows_are_partitioned_and_sorted_as_numpy_would(seed, kind):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, 3000, np.uint8)
    with np.errstate(over="ignore"):
        scores = awkward_scores(rng, y).astype(kind)
    cuts = np.unique(rng.choice(scores, rng.integers(1, 129)))
    ranges = ScoreRanges(cuts, np.zeros(len(cuts)), one_unit=True)
    assert np.array_equal(ranges.partition_numbers(y, scores), 2 * cuts[1:].searchsorted(scores, "right") + y)
    order, ranked = stable_sort(scores)
    assert np.array_equal(order, scores.argsort(kind="stable"))
    assert np.array_equal(ranked, np.sort(scores))


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_classes_in_slices(monkeypatch, logits, weighted):
    cramp(monkeypatch, sort_rows=600)
    y, p = multiclass(1200, 3)
    part, w = np.arange(len(y)) % 2, np.arange(len(y)) % 5 if weighted else None
    given_scores = (np.log(p) if logits else p).astype(np.float32)
    odds = np.exp(given_scores.astype(float))
    p = odds / odds.sum(axis=1, keepdims=True) if logits else given_scores
    options = {"weight": w, "by": {"part": part}, "logits": logits, "at": None if logits else "max-f1", "slice_bins": 4}
    result = fastcm.evaluate(label=y, score=given_scores, **options, **COARSE)
    for subset, rows in ((result, part >= 0), *((each, part == each.by["part"]) for each in result.slices)):
        for k, of_class in enumerate(subset.classes):
            assert_exact(of_class, (y[rows] == k).astype(int), p[rows, k], None if w is None else w[rows])
        mean = np.mean([each["roc_auc"] for each in subset.classes])
        assert subset.bounds["roc_auc_macro"] == [subset["roc_auc_macro"]] * 2 == pytest.approx([mean] * 2, abs=1e-15)


def test_a_thousand_classes():
    y, p = multiclass(2000, 1000)
    result = fastcm.evaluate(label=y, score=p, memory="20MB", **COARSE)
    for k in (0, 1, 499, 999):
        assert_exact(result.classes[k], (y == k).astype(int), p[:, k])
    assert result.bounds["average_precision_macro"] == [result["average_precision_macro"]] * 2


def test_many_slices_of_two_groupings():
    y, p = binary(40_000, dtype=np.float32)
    by = {"fine": np.arange(len(y)) % 2000, "rough": np.arange(len(y)) % 3}
    result = fastcm.evaluate(label=y, score=p, by=by, slice_bins=4, memory="2MB", **COARSE)
    assert len(result.slices) == 2003
    for part in (*result.slices[::200], *result.slices[-3:]):
        [(key, value)] = part.by.items()
        assert_exact(part, y[by[key] == value], p[by[key] == value])


def test_only_the_slices_need_sorting():
    y, p = binary(3000)
    part = (np.arange(len(y)) < 3).astype(int)
    result = fastcm.evaluate(label=y, score=p, by={"part": part}, slice_bins=4, exact=True, at="max-f1")
    for subset, rows in ((result, part >= 0), (result.slices[0], part == 0), (result.slices[1], part == 1)):
        assert_exact(subset, y[rows], p[rows])


def test_labels_that_are_missing_for_one_class(monkeypatch):
    cramp(monkeypatch)
    rng = np.random.default_rng(0)
    y = (rng.random((900, 3)) < 0.3).astype(float)
    p = sigmoid(rng.normal(size=y.shape) + y)
    y[::4, 1] = np.nan
    result = fastcm.evaluate(label=y, score=p, drop_missing=True, at="max-mcc", **COARSE)
    for k, of_label in enumerate(result.classes):
        known = ~np.isnan(y[:, k])
        assert_exact(of_label, y[known, k].astype(int), p[known, k])


def test_files_of_mixed_score_types_with_filters(tmp_path):
    parts = [binary(1500, seed, dtype=kind) for seed, kind in enumerate((np.float16, np.float32, np.float64))]
    for number, (y, p) in enumerate(parts):
        table = pa.table({"label": y, "score": pa.array(p, mask=np.arange(1500) == 0), "row": np.arange(1500)})
        pq.write_table(table, tmp_path / f"{number}.parquet")
    result = fastcm.evaluate(tmp_path, where="row<1000", drop_missing=True, at=JOINING, **COARSE)
    assert_metrics(
        result, ranking_metrics(*(np.concatenate([part[side][1:1000] for part in parts]) for side in (0, 1)))
    )
    for point in result.operating_points:
        again = fastcm.evaluate(tmp_path, where="row<1000", drop_missing=True, threshold=point.threshold)
        assert again.confusion_matrix == point.confusion_matrix


def test_two_logits_rank_by_their_difference():
    y, p = multiclass(2000, 2)
    logits = np.log(p).astype(np.float32)
    result = fastcm.evaluate(label=y, score=logits, logits=True, **COARSE)
    assert_exact(result, y, logits[:, 1].astype(float) - logits[:, 0])


@pytest.mark.parametrize("weighted", [False, True])
def test_ties_larger_than_the_memory(weighted):
    y, p = binary(300_000, digits=3)
    p[::2], p[1::4] = 0.25, np.where(y[1::4], p[1::4], 0.1255)
    w = np.arange(len(y)) % 3 + 1 if weighted else None
    assert_exact(fastcm.evaluate(label=y, score=p, weight=w, at=JOINING, memory="1MB", **COARSE), y, p, w)


def test_rounding_of_weights_never_lowers_a_threshold(monkeypatch):
    """Below the last positive, every threshold has the same recall, and the highest must win."""
    cramp(monkeypatch, sort_rows=2000)
    for seed in range(8):
        y, p = binary(4000, seed)
        y[p < 0.3] = 0
        w = np.exp(3 * np.random.default_rng(seed).normal(size=len(y)))
        rules = ["fpr<=1", "precision>=0", "cost=0:1", "recall>=1", "top=1"]
        result = fastcm.evaluate(label=y, score=p, weight=w, at=rules, bins=50, exact=True)
        assert [point.threshold for point in result.operating_points] == [p[y == 1].min()] * 4 + [p.min()]
        assert [point["fn"] for point in result.operating_points] == [0] * 5
        assert_metrics(result, ranking_metrics(y, p, w), 1e-12)


def test_light_rows_keep_their_digits_beside_heavy_ones(monkeypatch):
    cramp(monkeypatch)
    y, p = binary(3000)
    w = np.where((p > 0.2) & (p < 0.8), 1e30, 0.1)
    rules = ["threshold=0.15", "threshold=0.85"]
    low, high = fastcm.evaluate(label=y, score=p, weight=w, at=rules, **COARSE).operating_points
    assert low["tn"] == pytest.approx(0.1 * np.sum((p < 0.15) & (y == 0)), rel=1e-13)
    assert high["tp"] == pytest.approx(0.1 * np.sum((p >= 0.85) & (y == 1)), rel=1e-13)


@pytest.mark.parametrize("weighted", [False, True])
def test_order_threads_and_memory_do_not_matter(weighted):
    y, p = binary(300_000, dtype=np.float32)
    p[::3], p[1::9] = 0.25, np.where(y[1::9], p[1::9], 0.125)
    rng = np.random.default_rng(1)
    columns = {"label": y, "score": p, "part": rng.integers(0, 3, len(y)), "w": rng.random(len(y))}
    options = {"by": "part", "at": JOINING, "max_fpr": 0.1, "slice_bins": 16, "weight": "w" if weighted else None}
    runs = [(slice(None), 1, "1GB"), (rng.permutation(len(y)), 3, "14MB"), (np.argsort(p), 2, "1MB")]
    first, *others = (
        fastcm.evaluate(
            {name: values[order] for name, values in columns.items()},
            threads=threads,
            memory=memory,
            **options,
            **COARSE,
        )
        for order, threads, memory in runs
    )
    for other in others:
        assert_same(first, other, exact=not weighted)


def test_long_folds_are_the_same_in_any_memory(monkeypatch):
    monkeypatch.setattr(first_pass, "_MOST_RANGES", 1)
    y, p = binary(600_000)
    roomy, tight = (fastcm.evaluate(label=y, score=p, exact=True, memory=size) for size in ("1GB", "2MB"))
    assert_same(roomy, tight)
    assert_exact(tight, y, p)


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_lie_around_the_exact_values(weighted):
    y, p = binary(5000)
    options = {"label": y, "score": p, "weight": 1 + p if weighted else None, "ci": True, "at": "precision>=0.7"}
    result, unbinned = fastcm.evaluate(bins=256, exact=True, **options), fastcm.evaluate(**options)
    # A score interval is lopsided, and its ends lie equally far from the value in units of their own spread.
    ends = np.array(result.ci["roc_auc"])
    assert ((ends - unbinned["roc_auc"]) / np.sqrt(ends * (1 - ends))).sum() == pytest.approx(0, abs=1e-12)
    for name in ("roc_auc", "average_precision"):
        assert result.ci[name] == pytest.approx(unbinned.ci[name], abs=2e-4)
    ours, theirs = result.operating_points[0].ci, unbinned.operating_points[0].ci
    assert_same(ours["precision"], theirs["precision"], exact=False)
    # The threshold's own noise moves the others along the curve, whose slope is read off the bins.
    assert all(low < result.operating_points[0][name] < high for name, (low, high) in ours.items())
    assert_same(fastcm.evaluate(exact=True, **options).operating_points[0].ci, theirs, exact=False)
