"""Make the calls whose kernels are shipped, and print their signatures. `scripts/list-kernels` keeps that output.

It uses only what a plain install has. Few bins send a small input down the paths of a large one.
"""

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

ROWS, CLASSES = 100_000, 3
COARSE = {"bins": 1024, "slice_bins": 1024, "threads": 1}
FLOATS, LABELS = ("f4", "f8"), ("?", "i1", "u1", "i4", "i8", "f4", "f8")


def columns(scores="f8", labels="i8", rows=ROWS):
    rng = np.random.default_rng(0)
    label, kind = rng.random(rows) < 0.3, rng.integers(CLASSES, size=rows)
    made = {"label": label.astype(labels), "class": kind.astype("i8" if labels == "?" else labels)}
    made["tags"] = (rng.random((rows, CLASSES)) < 0.3).astype(labels)
    for model in "old", "new":
        logit = rng.normal(size=rows) + label - 1
        logits = rng.normal(size=(rows, CLASSES)) + np.eye(CLASSES)[kind]
        odds = np.exp(logits)
        values = {"logit": logit, "score": 1 / (1 + np.exp(-logit)), "logits": logits}
        values["scores"] = odds / odds.sum(axis=1, keepdims=True)
        made |= {f"{model}_{name}": value.astype(scores) for name, value in values.items()}
        made |= {f"{model}_flag": (logit > 0).astype(labels), f"{model}_class": logits.argmax(axis=1)}
    user = rng.integers(rows // 20 + 1, size=rows)
    user[: rows // 10] = 0
    made |= {"weight": rng.uniform(0.5, 2, rows), "amount": rng.uniform(1, 99, rows), "user": user}
    return made | {"session": np.char.add("s", user.astype(str)), "country": rng.choice(["BR", "US"], rows)}


def either(**options):
    """Each choice of the options, given or not."""
    for given in itertools.product((False, True), repeat=len(options)):
        yield dict(itertools.compress(options.items(), given))


def tasks(data):
    kinds = [("label", "score"), ("label", "logit"), ("class", "scores"), ("class", "logits"), ("tags", "scores")]
    for (label, score), options in itertools.product(kinds, either(weight="weight", by="country")):
        options |= COARSE | {"label": label, "logits": "logit" in score, "ci": True}
        result = fastcm.evaluate(data, score=f"old_{score}", at="max-f1", **options)
        fastcm.evaluate(data, score=f"new_{score}", against=result, exact=True, **options).to_dict()
        fastcm.compare(data, baseline=f"old_{score}", candidate=f"new_{score}", **options).to_dict()
        fastcm.merge([result, result], allow_overlap=True).to_dict()
    for (label, pred), options in itertools.product(
        [("label", "flag"), ("class", "class")], either(weight="weight", by="country")
    ):
        fastcm.evaluate(data, label=label, pred=f"old_{pred}", **options).to_dict()
    for options in either(weight="weight", by="country"):
        options |= COARSE | {"label": "label", "score": "old_score"}
        fastcm.evaluate(data, threshold="max-f1", amount="amount", gains=10, worst=3, **options).to_dict()
        fastcm.evaluate(data, exact=True, memory="16MB", direction="lower", **options).to_dict()
        fastcm.evaluate(data, no_label=True, **options | {"label": None}).to_dict()


def groups(data):
    for options in either(weight="weight", by="country", logits=True):
        score = "logit" if "logits" in options else "score"
        options |= COARSE | {"label": "label", "group": "user", "ci": True}
        fastcm.evaluate(data, score=f"old_{score}", top_k=5, at="max-f1", **options).to_dict()
        fastcm.compare(data, baseline=f"old_{score}", candidate=f"new_{score}", **options).to_dict()
    fastcm.evaluate(data, label="label", score="old_score", group=("session", "user")).to_dict()


def arrays(data):
    """As in a notebook or a training loop."""
    keys = {"label": data["label"], "user": data["user"] % 500, "session": data["session"]}
    evaluator = fastcm.Evaluator()
    for _ in range(2):
        evaluator.update(label=data["label"], score=data["old_score"], weight=data["old_score"], by=keys)
    fastcm.trend([evaluator.result(), evaluator.result()]).to_dict()
    for label, score in ("label", "old_score"), ("class", "old_scores"), ("tags", "old_scores"):
        fastcm.evaluate(label=data[label], score=data[score]).to_dict()
    fastcm.evaluate(label=data["class"], pred=data["old_class"]).to_dict()


def drop_ins(data):
    for weights in None, data["weight"]:
        for function in metrics.roc_auc_score, metrics.average_precision_score, metrics.roc_curve, metrics.log_loss:
            function(data["label"], data["old_score"], sample_weight=weights)
        metrics.roc_auc_score(data["class"], data["old_scores"], multi_class="ovr", sample_weight=weights)
        metrics.average_precision_score(data["tags"], data["old_scores"], sample_weight=weights)
        for label, pred in ("label", "old_flag"), ("class", "old_class"), ("user", "user"), ("country", "country"):
            metrics.classification_report(
                data[label][:999], data[pred][:999], sample_weight=weights if weights is None else weights[:999]
            )
            metrics.accuracy_score(data[label], data[pred], sample_weight=weights)
    metrics.roc_auc_score(np.tile(data["label"], 4), np.tile(data["old_score"], 4))
    metrics.roc_auc_score(np.tile(data["label"], 4), np.tile(data["old_score"].round(2), 4))


def files(data, folder):
    names = "label", "old_score", "new_score", "weight", "country", "user", "session"
    table = pa.table({name: data[name] for name in names})
    pq.write_table(table, folder / "x.parquet")
    pyarrow.csv.write_csv(table, folder / "x.csv")
    for name, reader in ("x.parquet", "pages"), ("x.parquet", "pyarrow"), ("x.csv", ""):
        os.environ["FASTCM_PARQUET_READER"] = reader
        for options in {}, {"by": "country", "weight": "weight"}, {"by": "user"}, {"by": "session", "group": "session"}:
            fastcm.evaluate(folder / name, score="old_score", **COARSE | options)
        fastcm.compare(folder / name, baseline="old_score", candidate="new_score", group="user")


def main():
    for scores in FLOATS:
        data = columns(scores)
        tasks(data)
        groups(data)
        drop_ins(data)
    for scores, labels in zip(itertools.cycle(FLOATS), LABELS):
        arrays(columns(scores, labels, 2000))
        drop_ins(columns(scores, labels, 2000))
        with tempfile.TemporaryDirectory() as folder:
            files(columns(scores, labels, 6000), Path(folder))
    lines = (f"{name} {signature}\n" for name, kernel in KERNELS.items() for signature in kernel.loaded)
    sys.stdout.writelines(sorted(lines))


if __name__ == "__main__":
    main()
