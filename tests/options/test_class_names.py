import pickle

import numpy as np
import pytest

import fastcm
from support import binary, multiclass

Y, P = multiclass(90, 3)
NAMES = ["cat", "dog", "<b>bird"]


def shown(result):
    return [each.class_ for each in result.classes]


def test_names_replace_the_numbers_in_every_output(tmp_path):
    by = {"half": np.arange(90) % 2}
    result = fastcm.evaluate(label=Y, score=P, by=by, class_names=NAMES)
    plain = fastcm.evaluate(label=Y, score=P, by=by)
    assert [each.metrics for each in result.classes] == [each.metrics for each in plain.classes]
    assert shown(result) == shown(result.slices[1]) == result.confusion_matrix["classes"] == NAMES
    assert [each["class"] for each in result.to_dict()["classes"]] == NAMES
    assert set(result.table()["class"].to_pylist()) == {None, *NAMES}
    assert set(result.curve()["class"].to_pylist()) == set(NAMES)
    assert all(name in str(result) for name in NAMES)
    result.report(page := tmp_path / "r.html")
    assert "&lt;b&gt;bird" in page.read_text() and "<b>bird" not in page.read_text()
    compared = fastcm.compare(label=Y, baseline=P, candidate=P[::-1], class_names=NAMES).to_dict()
    assert [each["class"] for each in compared["classes"]] == NAMES


def test_names_follow_the_number_and_not_the_place():
    assert shown(fastcm.evaluate(label=[0, 2], pred=[2, 2], class_names=NAMES)) == [NAMES[0], NAMES[2]]
    assert shown(fastcm.evaluate(label=Y, score=P, classes="2,0,1", class_names="a,b,c")) == ["c", "a", "b"]
    padded = fastcm.evaluate(label=[0, 2, 255], pred=[255, 2, 1], ignore_label=255, class_names="a,b,c")
    assert shown(padded) == ["a", "c", 255] and padded["recall_macro"] == 0.5


def test_binary_and_multilabel_tasks():
    y, p = binary(40)
    for label in (y, y.astype(bool)):
        result = fastcm.evaluate(label=label, score=p, class_names="ham,spam")
        assert result.confusion_matrix["classes"] == ["spam", "ham"]
    table = {"a": y, "b": 1 - y, "p": p}
    assert shown(fastcm.evaluate(table, label=["a", "b"], pred=["b", "a"], class_names="x,y", task="multilabel")) == [
        "x",
        "y",
    ]


def test_a_file_a_dict_and_a_repeated_name(tmp_path):
    (path := tmp_path / "names.txt").write_bytes("\ufefftench, Tinca\r\ncrane\r\ncrane\r\n\r\n".encode())
    evaluator = fastcm.Evaluator(class_names=f"@{path}")
    path.unlink()
    evaluator.update(label=Y, score=P)
    assert shown(pickle.loads(pickle.dumps(evaluator)).result()) == ["tench, Tinca", "crane (1)", "crane (2)"]
    assert shown(fastcm.evaluate(label=Y, score=P, class_names={"2": "c", "0": "a", "1": "b"})) == ["a", "b", "c"]


def test_states_keep_their_names(tmp_path):
    named, plain = fastcm.evaluate(label=Y, score=P, class_names=NAMES), fastcm.evaluate(label=Y, score=P)
    named.save(path := tmp_path / "named.fcm")
    assert shown(fastcm.load(path)) == shown(fastcm.merge([plain, path])) == NAMES
    assert shown(fastcm.load(path, class_names="a,b,c")) == ["a", "b", "c"]
    assert fastcm.evaluate(label=Y, score=P, against=path).delta["accuracy"]["value"] == 0
    other = fastcm.evaluate(label=Y, score=P, class_names=NAMES[::-1])
    with pytest.raises(fastcm.InputError, match="name their classes differently"):
        fastcm.merge([path, other])
    assert shown(fastcm.merge([path, other], class_names="a,b,c")) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "call, message",
    [
        ({"label": Y, "score": P, "class_names": "a,b"}, "2 names, but there are 3 classes"),
        ({"label": Y, "score": P, "class_names": "a,b,c,d"}, "4 names, but there are 3 classes"),
        ({"label": Y + 1, "pred": Y + 1, "class_names": "a,b,c"}, "0 to 2, but the rows have 3"),
        ({"label": ["x", "y"], "pred": ["x", "y"], "class_names": "a,b"}, "the rows have 'x'"),
        ({"label": Y, "score": P, "class_names": "a,,c"}, "no name for the class 1"),
        ({"label": Y, "score": P, "class_names": "@no-such-file"}, "cannot read 'no-such-file'"),
        ({"label": Y, "score": P, "class_names": {1: "a", 2: "b", 3: "c"}}, "numbers from 0 up"),
    ],
)
def test_names_that_do_not_fit_are_refused(call, message):
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.evaluate(**call)
