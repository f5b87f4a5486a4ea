import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from support import assert_same, binary, multiclass

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("*.fcm"))
Y, P = binary(3000)
CLASS, SHARES = multiclass(3000)
K = np.array(["US", "007", None], object)[np.arange(3000) % 3]
TASKS = {
    "binary": {"label": Y, "score": P.astype("f4"), "pin": 0.3, "bins": 500, "at": "max-f1", "beta": np.inf},
    "weighted": {"label": Y > 0, "score": 4 * P - 2, "weight": P, "logits": True, "threshold": -np.inf, "ci": True},
    "hard": {
        "label": np.array(list("abcd"))[CLASS],
        "pred": np.array(list("abce"))[SHARES.argmax(axis=1)],
        "accept": "coded_differently",
    },
    "multiclass": {"label": CLASS, "score": SHARES, "top_k": 2, "max_fpr": 0.1},
    "multilabel": {"label": SHARES > 0.3, "score": SHARES[::-1]},
}


@pytest.fixture
def saved(tmp_path):
    fastcm.evaluate(label=Y[:40], score=P[:40]).save(tmp_path / "day.fcm")
    return tmp_path / "day.fcm"


def rewritten(path, change):
    """Edit a state's members, with right checksums."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | change(members)).items():
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(buffer := io.BytesIO(), array, allow_pickle=True)
    return buffer.getvalue()


@pytest.mark.parametrize("task", TASKS)
def test_a_saved_state_loads_whole(task, tmp_path):
    r = fastcm.evaluate(**TASKS[task], by={"k": K})
    r.save(tmp_path / "state.fcm")
    assert fastcm.load(tmp_path / "state.fcm").to_dict() == r.to_dict()


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.name)
def test_the_states_of_every_release_still_open(path):
    expected, found = json.loads(path.with_name(path.stem.partition("-")[2] + ".json").read_text()), fastcm.load(path)

    def check(ours, theirs):
        assert (ours.rows, ours.by) == (theirs["rows"], theirs.get("by", ours.by))
        metrics = ours.to_dict()["metrics"]
        assert {name: metrics[name] for name in theirs["metrics"]} == pytest.approx(theirs["metrics"], abs=1e-12)
        for kind in ("slices", "classes", "operating_points"):
            for pair in zip(getattr(ours, kind), theirs.get(kind, []), strict=True):
                check(*pair)

    check(found, expected)
    assert fastcm.merge([path, found], allow_overlap=True).rows["read"] == 2 * found.rows["read"]


def test_there_is_a_fixture_for_the_current_format(saved):
    version = json.loads(zipfile.ZipFile(saved).read("state.json"))["version"]
    assert any(path.name.startswith(f"v{version}-") for path in FIXTURES)


def test_days_merged_in_any_order_equal_one_scan(tmp_path):
    options = {"by": ["k", "day"], "bins": 200, "slice_bins": 50}
    for day in range(5):
        (folder := tmp_path / "preds" / f"day={day}").mkdir(parents=True)
        pq.write_table(pa.table({"label": Y[day::5], "score": P[day::5], "k": K[day::5]}), folder / "part.parquet")
    for day in range(5):
        fastcm.evaluate(tmp_path / "preds", where=f"day={day}", **options).save(tmp_path / f"{day}.fcm")
    whole = fastcm.evaluate(tmp_path / "preds", **options, at="fpr<=0.1", beta=2)
    assert_same(fastcm.merge(tmp_path / "*.fcm", at="fpr<=0.1", beta=2), whole)
    assert_same(fastcm.merge([tmp_path / f"{day}.fcm" for day in (3, 0, 4, 2, 1)], at="fpr<=0.1", beta=2), whole)
    with pytest.raises(fastcm.InputError, match=r"overlap.*day=2.*allow_overlap=True"):
        fastcm.merge([tmp_path / "2.fcm", whole])


def test_a_run_overlaps_with_itself_and_with_what_it_was_merged_into(saved):
    week = fastcm.merge([saved, fastcm.evaluate(label=Y, score=P)])
    for states in ([saved, saved], [week, saved]):
        with pytest.raises(fastcm.InputError, match="overlap"):
            fastcm.merge(states)
    assert fastcm.merge([saved, saved], allow_overlap=True).rows["evaluated"] == 80


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"threshold": 0.3}, "--threshold"),
        ({"positive": 0}, "--positive"),
        ({"logits": True, "threshold": 0.5}, "--logits"),
        ({"weight": P}, "--weight"),
        ({"by": {"k": K}}, "--by"),
        ({"pin": 0.5}, "--pin"),
        ({"bins": 99}, "--bins"),
        ({"slice_bins": 99}, "--slice-bins"),
        ({"calibration_bins": 5}, "--calibration-bins"),
        ({"label": CLASS, "score": SHARES}, "--task"),
    ],
)
def test_differing_settings_are_named(saved, change, named):
    with pytest.raises(fastcm.InputError, match=f"day.fcm and result 2 .*{named[2:].replace('-', '_')}="):
        fastcm.merge([saved, fastcm.evaluate(**{"label": Y, "score": 4 * P - 2} | change)])


def test_the_task_of_predictions_is_settled_on_the_merged_state():
    few = fastcm.evaluate(label=[0, 1], pred=[1, 1])
    merged = fastcm.merge([few, fastcm.evaluate(label=[2], pred=[0])])
    assert (few.task, merged.task) == ("binary", "multiclass")
    assert merged.confusion_matrix["counts"] == [[0, 1, 0], [0, 1, 0], [1, 0, 0]]


def test_what_a_state_cannot_answer_is_refused_with_the_way_out(saved):
    assert fastcm.merge([saved], threshold=0.5).threshold == 0.5
    for question, way_out in (
        ({"threshold": 0.3}, "at='threshold=0.3'"),
        ({"by": "k"}, "again"),
        ({"top_k": 2}, "again"),
    ):
        with pytest.raises(fastcm.InputError, match=way_out):
            fastcm.merge([saved], **question)


def test_any_damaged_byte_is_refused_or_harmless(saved):
    content, expected, refused = saved.read_bytes(), fastcm.load(saved).to_dict(), 0
    variants = [content[:at] + bytes([content[at] ^ 0x11]) + content[at + 1 :] for at in range(0, len(content), 3)]
    for variant in [*variants, *(content[:size] for size in range(0, len(content), 97))]:
        saved.write_bytes(variant)
        try:
            assert fastcm.load(saved).to_dict() == expected
        except fastcm.InputError as error:
            assert "day.fcm" in str(error)
            refused += 1
    assert refused > len(variants) / 2


def test_a_newer_format_is_refused(saved):
    newer = rewritten(
        saved, lambda members: {"state.json": json.dumps(json.loads(members["state.json"]) | {"version": 99})}
    )
    with pytest.raises(fastcm.InputError, match=r"version 99.*Upgrade"):
        fastcm.load(newer)


@pytest.mark.parametrize("array", [np.array([print], object), np.zeros((3, 2))])
def test_pickles_and_misshapen_arrays_are_refused(saved, array):
    with pytest.raises(fastcm.InputError, match="damaged"):
        fastcm.load(rewritten(saved, lambda _: {"rows.npy": npy(array)}))
