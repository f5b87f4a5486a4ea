import numpy as np
import pytest

import fastcm
from engines.clusters import require
from sources.reading import read, refusal

NAMES = ["cat", "dog", "eel"]


@pytest.fixture
def dataset():
    require("datasets")
    import datasets

    rng = np.random.default_rng(0)
    rows = {"n": range(40), "label": rng.integers(0, 3, 40), "probs": rng.dirichlet([1] * 3, 40)}
    return datasets.Dataset.from_dict(rows).cast_column("label", datasets.ClassLabel(names=NAMES))


def test_the_selection_is_kept(dataset):
    """It rests on the private `Dataset._indices`."""
    import datasets

    for chosen in (
        dataset,
        dataset.select(range(5, 9)),
        dataset.select([3, 3, 1]).with_format("numpy"),
        dataset.shuffle(0).filter(lambda row: row["n"] % 3),
        dataset.train_test_split(0.25, seed=0)["test"].rename_column("probs", "p"),
        datasets.concatenate_datasets([dataset.select([9, 2]), dataset.sort("label")]),
        dataset.with_transform(lambda rows: {"n": [-n for n in rows["n"]]}),
        dataset.to_iterable_dataset().skip(30),
    ):
        assert read(chosen, "n") == [row["n"] for row in chosen]
    assert "Did you mean 'probs'" in refusal(dataset, "prob")
    assert "dataset['test']" in refusal(dataset.train_test_split(0.5), "n")


def test_the_classes_have_their_names(dataset):
    chosen = dataset.shuffle(0).select(range(30))
    arrays = {"label": list(chosen["label"]), "score": list(chosen["probs"])}
    ours, expected = fastcm.evaluate(chosen, score="probs"), fastcm.evaluate(**arrays, class_names=NAMES)
    assert ours.to_dict() == expected.to_dict()
    assert "eel" in str(ours)
    assert "eel" not in str(fastcm.evaluate(chosen, score="probs", class_names="a,b,c"))
    by_name, by_number = (fastcm.evaluate(chosen, score="probs", task="binary", positive=each) for each in ("eel", 2))
    assert by_name.to_dict() == by_number.to_dict()


def test_a_class_label_of_minus_one_is_missing(tmp_path):
    require("datasets")
    import datasets

    rows = datasets.Dataset.from_dict({"label": [1, 1, -1, -1, 0], "score": [0.9, 0.8, 0.3, 0.2, 0.1]})
    assert fastcm.evaluate(rows.select(range(4))).rows["evaluated"] == 4
    rows = rows.cast_column("label", datasets.ClassLabel(names=["neg", "pos"])).shuffle(0)
    rows.to_parquet(tmp_path / "a.parquet")
    rows.save_to_disk(tmp_path / "saved")
    sources = [rows, rows.to_iterable_dataset(), rows.data.table, tmp_path / "a.parquet", f"{tmp_path}/saved/*.arrow"]
    for call in [*({"source": source} for source in sources), {"label": rows["label"], "score": rows["score"]}]:
        with pytest.raises(fastcm.InputError, match="drop_missing=True"):
            fastcm.evaluate(**call)
        evaluator = fastcm.Evaluator(drop_missing=True)
        evaluator.update(**call)
        for result in (evaluator.result(), fastcm.evaluate(**call, drop_missing=True)):
            assert (result.rows["evaluated"], result.rows["dropped"]) == (3, 2)
        assert fastcm.evaluate(**call, ignore_label=-1).rows["filtered"] == 2


def test_tokens_with_no_label():
    require("datasets")
    import datasets

    tags = datasets.List(datasets.ClassLabel(names=NAMES))
    rows = datasets.Dataset.from_dict({"label": [[0, -1], [2]], "pred": [[0, 1], [1]]}).cast_column("label", tags)
    result = fastcm.evaluate(rows, pred="pred", flatten=True, drop_missing=True)
    assert (result.rows["dropped"], result["accuracy"]) == (1, 0.5)
