"""`mrr`, `map`, `hit_rate_at_K` and `--relevance`."""

import io
import json
import zipfile
from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

import fastcm
from support import assert_metrics, assert_same

pytestmark = pytest.mark.kernels


def queries(rows, count, seed=0, digits=None):
    rng = np.random.default_rng(seed)
    grade = rng.choice(4, rows, p=[0.7, 0.15, 0.1, 0.05])
    score = 0.5 * grade + rng.normal(size=rows)
    score = score if digits is None else score.round(digits)
    return {"query": rng.integers(count, size=rows), "grade": grade, "score": score, "shop": rng.integers(2, size=rows)}


def evaluate(data, **options):
    return fastcm.evaluate(data, **{"relevance": "grade", "group": "query", "top_k": 3} | options)


def of_one_order(hits):
    places = np.flatnonzero(hits) + 1
    return 1 / places[0], np.mean(np.arange(1, len(places) + 1) / places), places[0] <= 3


def lists_of(data):
    each = ((data["grade"][data["query"] == at], data["score"][data["query"] == at]) for at in set(data["query"]))
    return [(grade, score) for grade, score in each if grade.any()]


def test_tied_rows_give_the_mean_over_all_their_orders():
    data, found = queries(240, 80, digits=0), []
    data["query"] = np.arange(240) // 6
    for grade, score in lists_of(data):
        orders = [list(order) for order in permutations(range(6)) if (np.diff(score[list(order)]) <= 0).all()]
        means = np.mean([of_one_order(grade[order]) for order in orders], axis=0)
        found.append([*means, ndcg_score([grade], [score], k=3)])
    expected = dict(zip(("mrr", "map", "hit_rate_at_3", "ndcg_at_3"), np.mean(found, axis=0), strict=True))
    assert_metrics(evaluate(data), expected, 1e-12)


@pytest.mark.parametrize(("rows", "count", "options"), [(3000, 100, {}), (3000, 3, {}), (40_000, 1, {"memory": "1MB"})])
def test_short_lists_long_ones_and_one_that_outgrows_the_memory(rows, count, options):
    data = queries(rows, count)
    data["grade"] = data["grade"] * np.random.default_rng(0).uniform(0.5, 1, rows)
    result = evaluate(data, by="shop", top_k=[3, 50], **options)
    for part, kept in ((result, slice(None)), (result.slice(shop=1), data["shop"] == 1)):
        lists = lists_of({name: values[kept] for name, values in data.items()})
        first, _, hit = np.mean([of_one_order(grade[np.argsort(-score)]) for grade, score in lists], axis=0)
        expected = {f"ndcg_at_{k}": np.mean([ndcg_score([g], [s], k=k) for g, s in lists]) for k in (3, 50)}
        expected["map"] = np.mean([average_precision_score(grade > 0, score) for grade, score in lists])
        assert_metrics(part, expected | {"mrr": first, "hit_rate_at_3": hit})


def test_untied_scores_agree_with_trec_eval():
    pytrec_eval, data = pytest.importorskip("pytrec_eval"), queries(3000, 200)
    grades, scores = (
        {str(query): {str(at): own for at, own in enumerate(pair[side].tolist())} for query, pair in enumerate(lists)}
        for lists in [lists_of(data)]
        for side in (0, 1)
    )
    theirs = pytrec_eval.RelevanceEvaluator(grades, {"recip_rank", "map", "success.3", "ndcg_cut.3"}).evaluate(scores)
    names = {"mrr": "recip_rank", "map": "map", "hit_rate_at_3": "success_3", "ndcg_at_3": "ndcg_cut_3"}
    expected = {ours: np.mean([query[name] for query in theirs.values()]) for ours, name in names.items()}
    assert_metrics(evaluate(data), expected, 1e-12)


def test_grades_change_only_ndcg_and_come_in_any_form(tmp_path):
    data = queries(600, 30, digits=1) | {"query": np.arange(600) // 20}
    graded, plain = evaluate(data), fastcm.evaluate(data | {"label": data["grade"] > 0}, group="query", top_k=3)
    assert [name for name in plain.metrics if str(plain[name]) != str(graded[name])] == ["ndcg_at_3"]
    square = {"relevance": data["grade"].reshape(30, 20), "score": data["score"].reshape(30, 20), "group": range(30)}
    assert_same(fastcm.evaluate(**square, top_k=3), graded)
    (evaluator := fastcm.Evaluator(group="query", top_k=3)).update(**square)
    assert_same(evaluator.result(), graded)
    graded.save(tmp_path / "a.fcm")
    assert_same(fastcm.load(tmp_path / "a.fcm"), graded)
    assert "relevance" in dict(map(dict.values, evaluate(data, against=plain).warnings))["baseline_differs"]
    unjudged = data | {"grade": np.where(data["shop"], data["grade"], -1)}
    assert evaluate(unjudged, ignore_label=-1).metrics["map"] == evaluate(data, where="shop=1")["map"]
    for rows, options, message in (
        (unjudged, {}, "relevance -1"),
        (data, {"label": "shop"}, "leave out label"),
        (data, {"group": None, "top_k": None}, "needs group"),
        (data, {"weight": "shop", "require": "mrr>0.5"}, "no weights"),
    ):
        with pytest.raises(fastcm.InputError, match=message):
            evaluate(rows, **options)


def test_a_state_of_an_earlier_release_has_none_of_them(tmp_path):
    data = queries(300, 20)
    evaluate(data).save(path := tmp_path / "a.fcm")
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as new, zipfile.ZipFile(path, "w") as old:
        document = json.loads(new.read("state.json"))
        document["arrays"] = [name for name in document["arrays"] if not name.endswith(("places", "hit_3"))]
        old.writestr("state.json", json.dumps(document))
        for name in document["arrays"]:
            old.writestr(f"{name}.npy", new.read(f"{name}.npy"))
    merged = fastcm.merge([path, evaluate(queries(300, 20, 1))], accept="groups_not_joined", ci=True)
    for result in (fastcm.load(path, ci=True), merged):
        assert "earlier release" in result.undefined["mrr"] and result["ndcg_at_3"] > 0


@pytest.mark.parametrize(("count", "lead"), [(30, 0), (30, 3), (150, 0)])
def test_the_intervals_cover(count, lead):
    runs, names = 600, ("mrr", "map", "hit_rate_at_3", *["ndcg_at_3"] * (not lead))
    data = queries(runs * count * 10, 1)
    data["score"] += lead * data["grade"]
    data["query"] = np.arange(len(data["grade"])) // 10
    result = evaluate(data | {"run": data["query"] // count}, by="run", ci=True, metrics=names)
    for name in names:
        assert np.mean([part.ci[name][0] <= result[name] <= part.ci[name][1] for part in result.slices]) >= 0.92, name
