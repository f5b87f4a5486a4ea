import math

import numpy as np
import pytest

import fastcm

GOOD = {"label": [0, 1, 1], "score": [0.1, 0.8, 0.4]}
THREE = {"label": [0, 1, 2], "score": np.eye(3)}
MANY = np.arange(250_000)

CASES = [
    ({"score": [0.1, math.nan, 0.4]}, ["'score', row 2", "drop_missing=True"]),
    ({"label": [0, 1, None]}, ["'label', row 3", "drop_missing=True"]),
    ({"label": [0, 1, 2]}, ["row 3", "label 2", "task='binary'"]),
    ({"label": [0, 1, -1]}, ["row 3", "label -1"]),
    ({"label": [1, 2, 2]}, ["row 2", "positive="]),
    ({"label": ["a", "b", "c"], "positive": "a"}, ["row 3", "'c'"]),
    ({"label": [0, 0.25, 1]}, ["row 2", "0.25"]),
    ({"label": [0, math.inf, 1]}, ["row 2", "inf"]),
    ({"label": [None, 0, 7], "drop_missing": True}, ["row 3", "label 7"]),
    ({"score": None, "pred": [0.1, 0.8, 0.4]}, ["'pred', row 1", "score="]),
    ({"weight": [1, -2, 1]}, ["'weight', row 2", "-2"]),
    ({"weight": [1, 1, math.inf]}, ["row 3", "inf"]),
    ({"weight": [0, 0, 0]}, ["no rows", "3 have the weight 0"]),
    ({"score": [0.1, 0.2]}, ["label has 3", "score has 2"]),
    ({"score": ["low", "high", "low"]}, ["'score'", "low"]),
    ({"label": [], "score": []}, ["no rows"]),
    ({"label": [None] * 3, "drop_missing": True}, ["no rows", "3 were dropped"]),
    ({"ignore_label": [0, 1]}, ["no rows", "3 were filtered"]),
    ({"label": "y"}, ["no source"]),
    ({"score": None}, ["scores or the predictions"]),
    ({"threshold": math.nan}, ["threshold="]),
    ({"bins": 3}, ["bins=", "from 4"]),
    ({"beta": -1}, ["beta="]),
    ({"max_fpr": 0}, ["max_fpr="]),
    ({"confidence": 95}, ["confidence="]),
    ({"threads": 0}, ["threads="]),
    ({"task": "regression"}, ["task="]),
    ({"top_k": 2}, ["top_k=", "multiclass"]),
    ({"at": "precision=0.9"}, ["precision>=X"]),
    ({"at": "precision>=90"}, ["from 0 to 1"]),
    ({"score": None, "pred": [0, 1, 1], "at": "max-f1"}, ["score="]),
    ({"by": "country"}, ["dict"]),
    ({"by": {"k": [0.5, 0.25, 1]}}, ["fractions", "k:10:100"]),
    ({"by": {"k:3:1": [1, 2, 3]}}, ["ascending"]),
    (THREE | {"label": [1, 2, 3]}, ["row 3", "label 3", "classes="]),
    (THREE | {"classes": "a,b"}, ["2 classes", "3 values"]),
    (THREE | {"classes": "a,b,a"}, ["each once"]),
    ({"label": [[0, 1], [1, 2], [0, 0]], "score": np.ones((3, 2))}, ["row 2", "multilabel"]),
    ({"label": MANY % 2, "score": MANY, "by": {"id": MANY}}, ["200,000 slices", "row id"]),
    ({"label": MANY, "score": None, "pred": MANY}, ["16,384 classes"]),
    ({"score": np.ones((3, 5000))}, ["4,096"]),
]


@pytest.mark.parametrize(("change", "words"), CASES, ids=[" ".join(words) for _, words in CASES])
def test_bad_input_gets_a_message_that_names_the_cause(change, words):
    with pytest.raises(fastcm.InputError) as refusal:
        fastcm.evaluate(**GOOD | change)
    assert all(word in str(refusal.value) for word in words), refusal.value


def test_the_first_fault_in_the_data_is_the_one_reported():
    y, p = np.zeros(4_000_000, np.int8), np.full(4_000_000, 0.5, np.float32)
    p[[1_040_000, 1_050_000, 3_999_999]] = np.nan
    with pytest.raises(fastcm.InputError, match="row 1,040,001 "):
        fastcm.evaluate(label=y, score=p, threads=4)


def test_labels_that_are_wrong_only_together_are_refused():
    parts = [{"label": [0, 1], "score": [0.1, 0.9]}, {"label": [-1, 1], "score": [0.1, 0.9]}]
    with pytest.raises(fastcm.InputError, match="-1, 0, 1"):
        fastcm.merge(map(fastcm.evaluate, parts))


def test_vectors_of_another_length_are_refused():
    with pytest.raises(fastcm.InputError, match="length"):
        fastcm.evaluate([THREE, {"label": [0], "score": np.ones((1, 4))}])


def test_a_misspelt_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="Did you mean 'threshold'"):
        fastcm.evaluate(GOOD, treshold=0.3)
