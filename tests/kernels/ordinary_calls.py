"""Make the calls whose kernels are shipped, and print their signatures. `scripts/list-kernels` keeps that output."""

import inspect
import itertools
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import fastcm
from fastcm import metrics
from fastcm.kernels.native.kernel import KERNELS

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import layouts

CLASSES = 3
# Few bins send a small input down the paths of a large one.
COARSE = {"bins": 512, "slice_bins": 512, "threads": 1}
FLOATS, INTEGERS = ("f4", "f8"), ("i1", "i2", "i4", "i8", "u1", "u2", "u4")


def columns(rows, scores="f8", labels="i8"):
    rng = np.random.default_rng(0)
    label, kind = rng.random(rows) < 0.3, rng.integers(CLASSES, size=rows)
    made = {"label": label, "class": kind, "tags": rng.random((rows, CLASSES)) < 0.3}
    made = {name: values.astype(labels) for name, values in made.items()}
    for model in "old", "new":
        logit = rng.normal(size=rows) + label - 1
        logits = rng.normal(size=(rows, CLASSES)) + np.eye(CLASSES)[kind]
        odds = np.exp(logits)
        values = {"logit": logit, "score": layouts.sigmoid(logit), "logits": logits}
        values["scores"] = odds / odds.sum(axis=1, keepdims=True)
        made |= {f"{model}_{name}": value.astype(scores) for name, value in values.items()}
        guesses = {"label": logit > 0, "class": logits.argmax(axis=1), "tags": logits > 0}
        made |= {f"{model}_{name}": value.astype(labels) for name, value in guesses.items()}
    user = rng.integers(rows // 4, size=rows)
    user[: rows // 10] = 0
    made |= {"weight": rng.uniform(0.5, 2, rows), "amount": rng.uniform(1, 99, rows), "user": user}
    return made | {"session": np.char.add("s", user.astype(str)), "country": rng.choice(["BR", "US"], rows)}


def either(**options):
    """Each choice of the options, given or not."""
    for given in itertools.product((False, True), repeat=len(options)):
        yield COARSE | dict(itertools.compress(options.items(), given))


def tasks(data, options):
    kinds = [("label", "score"), ("label", "logit"), ("class", "scores"), ("class", "logits"), ("tags", "scores")]
    for label, score in kinds:
        given = options | {"label": label, "logits": "logit" in score, "ci": True}
        old, new = f"old_{score}", f"new_{score}"
        result = fastcm.evaluate(data, score=old, at="max-f1", **given)
        fastcm.evaluate(data, score=new, against=result, exact=True, **given).to_dict()
        fastcm.compare(data, baseline=old, candidate=new, **given).to_dict()
        fastcm.trend([result, fastcm.merge([result, result], allow_overlap=True)]).to_dict()
        fastcm.evaluate(data, score=old, pred=f"old_{label}", **given).to_dict()
        fastcm.evaluate(data, label=label, pred=f"old_{label}", **options).to_dict()
        if label == "label":
            fastcm.evaluate(data, score=old, group="user", top_k=5, at="max-f1", **given).to_dict()
            fastcm.compare(data, baseline=old, candidate=new, group=("session", "country"), **given).to_dict()
    fastcm.evaluate(data, score="old_score", no_label=True, **options).to_dict()
    fastcm.evaluate(data, score="old_score", pin=0.25, direction="lower", **options).to_dict()
    fastcm.evaluate(
        data, score="old_score", threshold="max-f1", amount="amount", gains=10, worst=3, **options
    ).to_dict()
    other_type = {"new_score": data["new_score"].astype("f8" if data["new_score"].itemsize == 4 else "f4")}
    fastcm.compare(data | other_type, baseline="old_score", candidate="new_score", **options).to_dict()


def long_scans(data, options):
    fastcm.evaluate(data, score="old_score", exact=True, memory="1MB", **options)
    fastcm.evaluate(data, score="old_score", group="user", **options)
    ids = {"id": np.arange(len(data["label"]))}
    scores = ids | {"score": data["old_score"]}
    fastcm.evaluate(scores, join=data | ids, on="id", absent_label=0, search="country,amount,class", **options)


def arrays(data):
    """As in a notebook or a training loop."""
    evaluator = fastcm.Evaluator()
    codes = data["class"] if data["class"].dtype.kind in "iu" else data["class"].astype("i4")
    keys = {"number": data["class"], "category": pa.DictionaryArray.from_arrays(codes, ["a", "b", "c"])}
    evaluator.update(label=data["label"], score=data["old_score"], weight=data["old_score"], by=keys)
    evaluator.result().to_dict()
    for label, score in ("label", "old_score"), ("tags", "old_scores"):
        fastcm.evaluate(label=data[label], score=data[score]).to_dict()
    fastcm.evaluate(label=data["class"], pred=data["old_class"]).to_dict()


def drop_ins(data):
    for weights in None, data["weight"]:
        for function in metrics.roc_auc_score, metrics.average_precision_score, metrics.roc_curve, metrics.log_loss:
            function(data["label"], data["old_score"], sample_weight=weights)
        metrics.average_precision_score(data["tags"], data["old_scores"], sample_weight=weights)
        # Few classes and many have codes of different types.
        for label, pred in itertools.product([data["class"], data["user"]], repeat=2):
            metrics.confusion_matrix(label, pred, sample_weight=weights)
            metrics.f1_score(label, pred, average="macro", sample_weight=weights)


def dumps(folder):
    for name in layouts.LAYOUTS:
        if name == "spark" and "max_rows_per_page" not in inspect.signature(pq.write_table).parameters:
            continue
        layouts.write_layout(name, folder / name, 8000, layouts.COLUMNS + layouts.CLASS_COLUMNS)
        pyarrow.csv.write_csv(pq.read_table(folder / name), folder / f"{name}.csv")
        for source, reader in (folder / name, "pages"), (folder / name, "pyarrow"), (folder / f"{name}.csv", ""):
            os.environ["FASTCM_PARQUET_READER"] = reader
            fastcm.evaluate(source, by=["country", "user_id"], weight="weight", **COARSE)
            fastcm.evaluate(source, label="class", score=list(layouts.CLASS_SCORES), classes=list(range(10)), **COARSE)
            fastcm.compare(source, baseline="score", candidate="score_2", group="user_id", **COARSE)


def main():
    for scores in FLOATS:
        short, long = columns(2000, scores), columns(100_000, scores)
        for options in either(weight="weight", by="country"):
            tasks(short, options)
            long_scans(long, options)
        label, score = np.tile(long["label"], 10), np.tile(long["old_score"], 10)
        metrics.roc_auc_score(label, score)
        fastcm.evaluate(label=label, score=score, exact=True, threads=1)
        for labels in "?", *INTEGERS, *FLOATS:
            arrays(data := columns(1000, scores, labels))
            drop_ins(data)
    with tempfile.TemporaryDirectory() as folder:
        dumps(Path(folder))
    lines = (f"{name} {signature}\n" for name, kernel in KERNELS.items() for signature in kernel.loaded)
    sys.stdout.writelines(sorted(lines))


if __name__ == "__main__":
    main()
