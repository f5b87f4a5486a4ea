import gzip
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import fastcm
from support import assert_same, binary, multiclass, python

# Objects that release 0.1 pickled, and the JSON that it gave for them.
RELEASED = Path(__file__).parents[1] / "fixtures" / "release-0.1.pickle.gz"
Y, P = binary(900)
K = np.arange(900) % 30


def json_of(held):
    found = (held.result() if isinstance(held, fastcm.Evaluator) else held).to_dict()
    return without_warnings(found)


def without_warnings(found):
    if isinstance(found, dict):
        return {key: without_warnings(value) for key, value in found.items() if key != "warnings"}
    return found


def assert_holds(ours, theirs):
    """Later releases may add keys, and mend what rests on statistics."""
    if isinstance(theirs, dict):
        for key in theirs.keys() - {"ci", "no_ci", "p_value", "p_holm", "psi", "weak_slices", "message", "warnings"}:
            assert_holds(ours[key], theirs[key])
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_holds(*pair)
    else:
        assert_same(ours, theirs, exact=False)


def test_what_the_release_pickled_loads_and_pickles_again():
    held, expected = pickle.loads(gzip.decompress(RELEASED.read_bytes()))
    # This evaluator's baseline has another threshold, which leaves only the deltas that it does not move.
    for part in (expected["evaluator"], *expected["evaluator"]["slices"]):
        part["delta"] = {name: delta for name, delta in part["delta"].items() if name in ("roc_auc", "log_loss")}
    del expected["evaluator"]["checks"]
    for name, wanted in expected.items():
        assert_holds(json_of(held[name]), without_warnings(wanted))
        assert_same(json_of(pickle.loads(pickle.dumps(held[name]))), json_of(held[name]))
    held["evaluator"].update(label=Y, score=P, by={"k": K})
    assert held["evaluator"].result().rows["evaluated"] == 960
    with pytest.raises(fastcm.InputError, match="overlap"):
        held["evaluator"].merge(held["result"])
    for name, dropped, threshold in (("empty", 0, 0.3), ("all dropped", 3, 0.5)):
        held[name].update(label=Y, score=P)
        assert (held[name].result().rows["dropped"], held[name].result().threshold) == (dropped, threshold)


def test_what_the_second_release_pickled_loads_and_pickles_again():
    held, expected = pickle.loads(gzip.decompress(RELEASED.with_name("release-0.2.pickle.gz").read_bytes()))
    for name, wanted in expected.items():
        assert_holds(json_of(held[name]), wanted)
        assert_same(json_of(pickle.loads(pickle.dumps(held[name]))), json_of(held[name]))
        assert repr(held[name])


def test_only_an_old_pickle_puts_old_modules_in_place():
    code = "import sys, fastcm; fastcm.evaluate(label=[0, 1], score=[0, 1]), fastcm.Evaluator(); print(*sys.modules)"
    assert not {"fastcm.spec", "fastcm.results.old_pickles"} & set(python("-c", code).stdout.split())


def test_they_load_where_nothing_was_imported():
    code = f"import gzip, pickle; print(pickle.load(gzip.open({str(RELEASED)!r}))[0]['slice'].by)"
    assert python("-c", code).stdout == "{'k': 'US'}\n"


def test_a_pickle_names_only_public_classes():
    evaluator = fastcm.Evaluator(at="max-f1", against=fastcm.evaluate(label=Y, score=P), require="delta.f1>=0")
    evaluator.update(label=Y, score=P, by={"k": K})
    classes = fastcm.evaluate(**dict(zip(("label", "score"), multiclass(), strict=True)), at="top=0.2")
    comparison = fastcm.compare(label=Y, baseline=P, candidate=P**2, by={"k": K})
    parts = [classes.classes[1].operating_points[0], evaluator.result().slices[3], comparison.slices[2]]
    for held in (evaluator, evaluator.result(), classes, comparison, *parts):
        content = pickle.dumps(held, 2)
        named = {name for code, name, _ in pickletools.genops(content) if code.name == "GLOBAL" and "fastcm" in name}
        assert named <= {"fastcm Evaluator", "fastcm Result", "fastcm Comparison"}
        assert_same(json_of(pickle.loads(content)), json_of(held))


def test_many_slices_hold_their_state_once():
    result = fastcm.evaluate(label=Y, score=P, by={"k": K})
    assert len(pickle.dumps(result.slices)) < 1.2 * len(pickle.dumps(result))
