"""What surrounds an exact run: states, gates, warnings, streams, refusals, memory and clean-up."""

import errno
import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import fastcm
from fastcm.passes.exact import exact_pass, stretches
from oracles import ranking_metrics
from support import assert_metrics, assert_same, binary, command, multiclass

SPILLING = {"exact": True, "memory": "1MB", "bins": 16}


def heavy_tie(seed=0, score=0.25, dtype=np.float64):
    y, p = binary(200_000, seed, dtype=dtype)
    p[np.random.default_rng(seed + 100).random(len(y)) < 0.4] = score
    return {"label": y, "score": p}


def warned(result):
    return {warning["code"]: warning["message"] for warning in result.warnings}


@pytest.fixture
def spill_files(monkeypatch, tmp_path):
    """The temporary files that have been opened. They go to `tmp_path`."""
    opened, usual = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: opened.append(usual(**options)) or opened[-1])
    return opened


def assert_cleaned(files, folder):
    for thread in threading.enumerate():
        if thread.name.startswith("fastcm-exact"):
            thread.join()
    assert files
    assert all(file.closed for file in files)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("score", "dtype", "memory"), [(0.25, np.float64, "1GB"), (0.3, np.float32, "1MB"), (1 / 3, np.float64, "1GB")]
)
def test_a_heavy_tie_is_exact(score, dtype, memory):
    data = heavy_tie(score=score, dtype=dtype)
    plain, result = fastcm.evaluate(data, bins=4096), fastcm.evaluate(data, bins=4096, exact=True, memory=memory)
    assert_metrics(result, ranking_metrics(*data.values()), 1e-12)
    assert "wide_bounds" in warned(plain)
    assert "wide_bounds" not in warned(result)
    assert result.curve().equals(plain.curve())
    pinned = fastcm.evaluate(data, bins=4096, pin=score, exact=True)
    assert not {"heavy_tie", "wide_bounds"} & {*warned(pinned), *warned(fastcm.evaluate(data, bins=4096, pin=score))}


def test_a_delta_gate_between_exact_runs_is_decided(tmp_path):
    gate = {"require": "delta.roc_auc>=-0.005", "against": tmp_path / "old.fcm"}
    for exact, verdict in ((False, "undecided"), (True, "pass")):
        old = fastcm.evaluate(heavy_tie(), exact=exact, bins=4096)
        old.save(gate["against"])
        new = fastcm.evaluate(heavy_tie(1), exact=exact, bins=4096, **gate)
        assert new.checks[0]["verdict"] == verdict
    assert new.delta["roc_auc"]["bounds"] == [new["roc_auc"] - old["roc_auc"]] * 2


def test_a_point_that_only_a_gate_names_is_exact():
    y, p = binary(3000)
    options = {"label": y, "score": p, "require": "recall[fpr<=0.1]>=0.1"}
    exact, binned, unbinned = (
        fastcm.evaluate(**options, **more).checks[0]["value"] for more in ({"bins": 4, "exact": True}, {"bins": 4}, {})
    )
    assert exact == unbinned != binned


def test_a_state_keeps_the_answers_and_leaves_new_questions_to_the_bins(tmp_path):
    y, p = binary(3000)
    data, path = (
        {"label": y, "score": p, "by": {"part": y.cumsum() % 2}, "bins": 8, "slice_bins": 8},
        tmp_path / "a.fcm",
    )
    asked = {"at": ["max-f1", "cost=1:1e20", "threshold=-inf"], "max_fpr": 0.1}
    result = fastcm.evaluate(**data, **asked, exact=True)
    result.save(path)
    assert_same(fastcm.load(path), result)
    assert_same(fastcm.merge(path, **asked), result)
    assert all(re.fullmatch(r"[\w/.+-]+", name) for name in zipfile.ZipFile(path).namelist())

    other = {"at": "max-mcc", "max_fpr": 0.3}
    loaded, plain = fastcm.load(path, **other), fastcm.evaluate(**data, **other)
    assert loaded.bounds["roc_auc"] == result.bounds["roc_auc"]
    assert loaded.bounds["partial_auc"] == plain.bounds["partial_auc"]
    assert_same(loaded.operating_points[0], plain.operating_points[0])
    assert "'max-mcc', '--max-fpr 0.3'" in warned(loaded)["not_exact"]
    later = fastcm.evaluate(**data, exact=True, against=path, require="delta.recall[fpr<=0.1]>=0")
    assert "a.fcm was not asked for 'fpr<=0.1'" in warned(later)["not_exact"]


def test_a_merge_drops_the_exact_values_and_says_so():
    halves = [dict(zip(("label", "score"), binary(2000, seed), strict=True)) for seed in (0, 1)]
    merged, plain = (fastcm.merge([fastcm.evaluate(half, bins=8, exact=exact) for half in halves]) for exact in (1, 0))
    assert merged.bounds == plain.bounds
    assert set(warned(merged)) - set(warned(plain)) == {"exact_dropped"}


@pytest.mark.parametrize(
    ("name", "values"),
    [("roc_auc", np.zeros(2)), ("sorted", np.ones(1)), ("point_max-f1", np.zeros((9, 1)))],
)
def test_exact_arrays_that_do_not_fit_are_refused(tmp_path, name, values):
    y, p = binary()
    fastcm.evaluate(label=y, score=p, bins=4, exact=True, at="max-f1").save(tmp_path / "good.fcm")
    damaged = io.BytesIO()
    np.save(damaged, values)
    with zipfile.ZipFile(tmp_path / "good.fcm") as good, zipfile.ZipFile(tmp_path / "bad.fcm", "w") as bad:
        for member in good.namelist():
            bad.writestr(member, damaged.getvalue() if member == f"exact/{name}.npy" else good.read(member))
    with pytest.raises(fastcm.InputError, match="damaged"):
        fastcm.load(tmp_path / "bad.fcm")


def test_a_comparison_of_a_stream():
    (y, old), new = binary(20_000), binary(20_000, 1)[1]
    table = pa.table(
        {"label": y, "old": old, "new": pa.array((old + new).astype("f4") / 2, mask=np.arange(len(y)) < 9)}
    )
    result = fastcm.compare(table.to_reader(1000), baseline="old", candidate="new", drop_missing=True, **SPILLING)
    for side, name in ((result.baseline, "old"), (result.candidate, "new")):
        assert_metrics(side, ranking_metrics(y[9:], table[name][9:].to_numpy()), 1e-12)
    for name in ("roc_auc", "average_precision"):
        assert result.delta[name]["bounds"] == [result.candidate[name] - result.baseline[name]] * 2


def test_standard_input():
    y, p = binary(30_000)
    text = "label,score\n" + "".join(f"{label},{score!r}\n" for label, score in zip(y, p.tolist(), strict=True))
    run = command("eval", "-", "--exact", "--memory", "1MB", "--bins", "8", "--json", input=text)
    assert_metrics(json.loads(run.stdout)["metrics"], ranking_metrics(y, p), 1e-12)


def test_hard_predictions_are_exact_already():
    y, p = binary()
    assert_same(fastcm.evaluate(label=y, pred=p > 0.5, exact=True), fastcm.evaluate(label=y, pred=p > 0.5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "1GB"}, "Add exact=True"),
        ({"exact": True, "memory": "lots"}, "such as 200MB"),
        ({"exact": True, "memory": 0}, "at least 1MB"),
        ({"exact": True, "scheduler": "unused"}, "cannot run on Dask"),
    ],
)
def test_bad_options_are_refused_before_the_source_is_opened(options, message):
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.evaluate("absent.parquet", **options)
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.compare("absent.parquet", baseline="a", candidate="b", **options)


def test_an_executor_is_refused_before_it_gets_any_work():
    y, p = binary()
    pool = ThreadPoolExecutor()
    pool.shutdown()
    with pytest.raises(fastcm.InputError, match="cannot run on an executor"):
        fastcm.evaluate(label=y, score=p, exact=True, executor=pool)
    with pytest.raises(fastcm.InputError, match="cannot run on an executor"):
        fastcm.compare(label=y, baseline=p, candidate=p, exact=True, executor=pool)


def test_data_that_changes_between_the_passes_is_refused(monkeypatch):
    y, p = binary(3000)
    refined = exact_pass.make_exact

    def after_a_change(*arguments):
        y[0] = 1 - y[0]
        return refined(*arguments)

    monkeypatch.setattr(exact_pass, "make_exact", after_a_change)
    with pytest.raises(fastcm.InputError, match="other rows when it was read again"):
        fastcm.evaluate(label=y, score=p, bins=8, exact=True)


@pytest.mark.parametrize("kind", ["plain", "weighted slices", "classes"])
def test_buffers_stay_within_the_memory(monkeypatch, kind):
    y, p = multiclass(200_000, 5) if kind == "classes" else binary(1_500_000 if kind == "plain" else 500_000)
    scores = pa.FixedSizeListArray.from_arrays(p.ravel(), 5) if p.ndim > 1 else p
    table = pa.table({"label": y, "score": scores, "part": np.arange(len(y)) % 7})
    options = {"exact": True, "bins": 4, "slice_bins": 4, "threads": 4, "at": "max-mcc", "max_fpr": 0.5}
    options |= {"by": "part", "weight": "score"} if kind == "weighted slices" else {}
    refined, peaks = exact_pass.make_exact, []

    def traced(*arguments):
        tracemalloc.start()
        try:
            return refined(*arguments)
        finally:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    # The first run loads the kernels.
    fastcm.evaluate(table, memory="9MB", **options)
    monkeypatch.setattr(exact_pass, "make_exact", traced)
    # In small batches, since a reader's own memory is that of any run.
    fastcm.evaluate(table.to_reader(4096), memory="9MB", **options)
    assert 10**6 < peaks[0] < 9 * 10**6


def test_rows_that_fit_stay_off_the_disk(spill_files, tmp_path):
    fastcm.evaluate(heavy_tie(), exact=True)
    assert not spill_files
    fastcm.evaluate(heavy_tie(), **SPILLING)
    assert len(spill_files) > 1
    assert_cleaned(spill_files, tmp_path)


@pytest.mark.parametrize("files_that_fit", [0, 1])
def test_a_full_disk_is_a_clear_error(monkeypatch, tmp_path, files_that_fit):
    opened = []

    class Filling(io.BytesIO):
        def write(self, content):
            if self not in opened[:files_that_fit]:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(content[:5000])

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: opened.append(Filling()) or opened[-1])
    with pytest.raises(fastcm.InputError, match=r"No space left on device\. Set TMPDIR"):
        fastcm.evaluate(heavy_tie(), **SPILLING)
    assert_cleaned(opened, tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_stops_the_threads_and_closes_the_files(monkeypatch, spill_files, tmp_path):
    heard, add, calls = threading.Event(), stretches.StretchBuffer.add, []

    def interrupted(*arguments):
        calls.append(os.kill(os.getpid(), signal.SIGINT) if not calls else None)
        heard.wait()
        add(*arguments)

    monkeypatch.setattr(stretches.StretchBuffer, "add", interrupted)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fastcm.evaluate(heavy_tie(), threads=1, **SPILLING)
    finally:
        heard.set()
        signal.signal(signal.SIGINT, usual)
    assert_cleaned(spill_files, tmp_path)
    assert len(calls) == 1


def test_a_plain_run_loads_none_of_it():
    code = "import sys, fastcm.api.evaluation; print([name for name in sys.modules if 'passes.exact' in name])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
