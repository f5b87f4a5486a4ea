import numpy as np
import pytest

import fastcm
from fastcm.errors import InputError
from sources.reading import batches, saved

rng = np.random.default_rng(0)
Y, H, P = rng.integers(2, size=80), rng.integers(2, size=80), rng.random(80).round(3)
NAMES = np.array(["ham", "spam"])
HARD, SOFT = {"pred": "pred"}, {"score": "score", "task": "binary", "positive": 1}


def sheet(*last, label=Y, pred=H, delimiter=","):
    rows = [("id", "label", "pred", "score"), *zip(range(80), label, pred, P, strict=True), *last]
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


SUMS = Y.sum(), H.sum(), round(P.sum(), 2)
SHEETS = [
    (sheet(("Total", *SUMS)), HARD),
    (sheet(("Total", *SUMS)), SOFT),
    (sheet(("Total", *SUMS)), {"score": "score"}),
    (sheet(("Total", *SUMS)), {"score": "score", "no_label": True}),
    (sheet(("", *SUMS)), HARD),
    (sheet((sum(range(80)), *SUMS)), SOFT),
    (sheet(("", Y.sum(), "", round(P.mean(), 2))), SOFT),
    (sheet(("", 80, 80, "")), HARD),
    (sheet(("", "Total", H.sum(), "")), HARD),
    (sheet(("", Y.sum(), "TOTAL:", "")), HARD),
    (sheet(("", 17, 19, "Grand Total")), HARD),
    (sheet(("", "", "", ""), ("Summe", *SUMS), ("", "", "", ""), delimiter=";").replace(".", ","), SOFT),
    (sheet(("Total", *SUMS), ("Average", Y.mean(), H.mean(), P.mean()), ("Count", 80, 80, 80)), HARD),
    (sheet(("", "Total", 80, ""), label=NAMES[Y], pred=NAMES[H]), HARD),
    (sheet(("", "Total", "81%", ""), label=NAMES[Y], pred=NAMES[H]), HARD),
    (sheet(("", 80, 80, ""), label=NAMES[Y], pred=NAMES[H]), HARD),
    (sheet(("", 0, 0, SUMS[2]), label=0 * Y), SOFT),
]


@pytest.mark.parametrize(("content", "options"), SHEETS, ids=range(len(SHEETS)))
def test_totals_are_refused(file, content, options):
    with pytest.raises(InputError, match=r"row 81 looks like a row of totals.*accept='totals_row'"):
        fastcm.evaluate(file(content), **options)


def test_totals_may_be_accepted_or_left_out(file):
    path, plain = file(sheet(("Total", *SUMS))), fastcm.evaluate(label=Y, pred=H)
    evaluator = fastcm.Evaluator(accept="totals_row", **HARD)
    evaluator.update(path)
    compared = fastcm.compare(path, baseline="pred", candidate="label", predictions=True, accept="totals_row")
    for result in (fastcm.evaluate(path, accept="totals_row", **HARD), evaluator.result(), compared):
        assert "totals_row" in str(result.to_dict()["warnings"])
    assert evaluator.result().rows["evaluated"] == 81
    for way_out in ({"where": "id!=Total"}, {"ignore_label": SUMS[0]}):
        result = fastcm.evaluate(path, **HARD, **way_out)
        assert (result["f1"], result.rows["filtered"]) == (plain["f1"], 1)
        assert "totals_row" not in str(result.warnings)


def correct_file(rng):
    """Small files whose last row is odd: sorted, with a rare class, a heavy weight or the word total."""
    rows = int(rng.choice([3, 4, 6, 10, 30, 300]))
    classes = [[0, 1], [-1, 1], [0, 1, 2, 3], [0, 1, 255], list(range(50)), ["item", "tax", "total"], ["mean", "sum"]]
    classes = np.array(classes[rng.integers(len(classes))])
    label = rng.choice(len(classes), rows, p=rng.dirichlet(np.full(len(classes), 0.5)))
    label[-1] = len(classes) - 1 if rng.random() < 0.5 else label[-1]
    pred = np.where(rng.random(rows) < 0.8, label, rng.integers(len(classes), size=rows))
    score = [rng.random(rows), rng.random(rows) ** 8, rng.normal(size=rows) * 3][rng.integers(3)].round(
        rng.integers(1, 5)
    )
    weight = np.ceil(rng.pareto(1, rows))
    note = rng.choice(["fine", "the total was wrong", "a mean one", "", "total"], rows)
    order = np.argsort([np.arange(rows), label, score, weight][rng.integers(4)], kind="stable")
    lines = zip(*(each[order] for each in (classes[label], classes[pred], score, weight, note)), strict=True)
    return "label,pred,score,weight,note\n" + "".join(",".join(map(str, line)) + "\n" for line in lines)


def false_alarms(path, seed, files):
    rng = np.random.default_rng(seed)
    uses = [("label", "pred"), ("label", "score:number"), ("label", "pred", "weight:number")]
    for content in (correct_file(rng) for _ in range(files)):
        columns = uses[rng.integers(3)]
        if any(batch.fault for batch in batches(saved(path, content), *columns)):
            yield columns, content


def test_correct_files_are_not_refused(tmp_path):
    assert list(false_alarms(tmp_path / "a.csv", 0, 1500)) == []


def test_the_total_of_a_receipt_is_a_class(file):
    rows = "label,pred,price\n" + "item,item,2.5\n" * 8 + "total,total,20\n"
    assert fastcm.evaluate(file(rows), pred="pred", weight="price")["accuracy"] == 1
