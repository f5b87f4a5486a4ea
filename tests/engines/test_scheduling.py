"""What a process pool and a Dask cluster have in common."""

import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from engines.samples import COARSE, HeldSplit, assert_agree, wait_for, with_value, write_parts
from fastcm.api.evaluation import run_evaluation
from fastcm.options.table import parse_options
from fastcm.scan.scan_pass import ScanPass
from fastcm.sources import open_source
from fastcm.sources.batch import Source

pytestmark = pytest.mark.xdist_group("clusters")


def splits_of(path):
    return open_source(path, ScanPass(parse_options({}), {}).request).splits


def refusal(source, **options):
    with pytest.raises(fastcm.InputError) as caught:
        fastcm.evaluate(source, **options)
    assert type(caught.value) is fastcm.InputError
    return str(caught.value)


def test_the_first_fault_is_reported_as_on_threads(executor, table, tmp_path):
    write_parts(with_value(with_value(table, "score", 5_007, None), "score", 9_000, None), tmp_path, 12)
    message = refusal(tmp_path, executor=executor)
    assert message == refusal(tmp_path)
    assert "part-005.parquet, column 'score', row 8 " in message


@pytest.mark.parametrize("wider", [[0.4, 0.6], [0.2, 0.3, 0.5]])
def test_widths_that_differ_between_tasks(executor, tmp_path, wider):
    for name, score in {"a": [0.5], "b": wider}.items():
        pq.write_table(pa.table({"label": [1], "score": [score]}), tmp_path / f"{name}.parquet")
    message = refusal(tmp_path, executor=executor)
    assert all(words in message for words in ("differ in length", "a.parquet", "b.parquet"))


def test_labels_that_clash_only_when_merged(executor, tmp_path):
    for name, labels in {"a": [0, 1], "b": [-1, 1]}.items():
        pq.write_table(pa.table({"label": labels, "score": [0.2, 0.7]}), tmp_path / f"{name}.parquet")
    assert "-1" in refusal(tmp_path, executor=executor)


@pytest.mark.parametrize("cause", [fastcm.InputError, KeyboardInterrupt])
def test_the_other_tasks_are_cancelled(executor, table, folder, tmp_path, cause, monkeypatch):
    monkeypatch.setattr("fastcm.engines.task_backend.MOST_SPLITS", 1)
    first = with_value(table, "score", 0, None) if cause is fastcm.InputError else table
    pq.write_table(first, tmp_path / "first.parquet")
    held = [HeldSplit(splits_of(folder)[0], tmp_path / f"started-{number}") for number in range(40)]

    def interrupt(rows, _):
        if rows:
            raise KeyboardInterrupt

    try:
        with pytest.raises(cause):
            source = Source("held", [*splits_of(tmp_path / "first.parquet"), *held])
            run_evaluation(source, parse_options({"executor": executor}), interrupt)
        if hasattr(executor, "run_on_scheduler"):
            wait_for(lambda: not executor.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    finally:
        (tmp_path / "go").touch()
    assert fastcm.evaluate(folder, executor=executor).rows["evaluated"] == len(table)
    assert len(list(tmp_path.glob("started-*"))) <= len(held) // 4


def test_data_in_memory_and_streams_are_sent(executor, table, monkeypatch):
    monkeypatch.setattr("fastcm.engines.task_backend._SENT_BYTES", 5_000)
    expected = fastcm.evaluate(table, **COARSE)
    assert_agree(fastcm.evaluate(table, executor=executor, **COARSE), expected)
    assert_agree(fastcm.evaluate(iter(table.to_batches(700)), executor=executor, **COARSE), expected)
    models = {"baseline": "other", "candidate": "score"}
    twice = fastcm.compare(iter(table.to_batches(700)), executor=executor, **models)
    assert_agree(twice, fastcm.compare(table, **models))


def test_a_stream_that_is_empty_or_goes_wrong(executor, table):
    assert "no rows" in refusal(iter([]), executor=executor)
    assert "no column 'label'" in refusal(iter([table, {"score": [0.5]}]), executor=executor)
    assert "row 4 " in refusal(iter([with_value(table, "score", 3, None), {"score": [0.5]}]), executor=executor)


def test_a_split_that_cannot_be_pickled(executor, folder):
    assert "cannot be sent" in refusal(Source("odd", [HeldSplit(lambda: None, folder)]), executor=executor)


def test_memory_here_does_not_grow_with_the_splits(pool, table, tmp_path, monkeypatch):
    monkeypatch.setattr("fastcm.engines.task_backend.MOST_SPLITS", 1)
    pq.write_table(table, tmp_path / "all.parquet")
    splits, peaks = splits_of(tmp_path / "all.parquet"), []
    for copies in (1, 25, 100):
        tracemalloc.start()
        try:
            assert fastcm.evaluate(Source("copies", splits * copies), executor=pool).rows["read"] == copies * len(table)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
