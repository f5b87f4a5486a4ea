"""Which engine a call gets, and what it imports."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import fastcm
from engines.clusters import process_pool, require


def python(code, *arguments, given=b""):
    return subprocess.run([sys.executable, "-c", code, *arguments], input=given, capture_output=True, check=True).stdout


def test_no_engine_is_imported_unasked(folder):
    code = """
import concurrent.futures, sys, fastcm
fastcm.evaluate(sys.argv[1])
fastcm.evaluate(sys.argv[1], executor=concurrent.futures.ThreadPoolExecutor(2))
print(sorted({"dask", "distributed", "pyspark"} & set(sys.modules)))
"""
    assert python(code, folder).strip() == b"[]"


def test_a_task_unpickles_where_there_is_no_fastcm():
    require("cloudpickle")
    import cloudpickle

    from fastcm.engines import serialization, spark

    task = serialization.raising(serialization.serialized(serialization.scan_partition))
    code = """
import pickle, sys
sys.modules["fastcm"] = None
task, stage = pickle.load(sys.stdin.buffer)
try:
    task(0)
except RuntimeError as error:
    print(error)
"""
    frame = SimpleNamespace(mapInArrow=lambda function, _: function, repartition=lambda *_: frame)
    stage = spark._regrouped(frame, 1, serialization.serialized(serialization.merge_parts))
    said = python(code, given=cloudpickle.dumps((task, stage))).decode()
    refused = pytest.raises(fastcm.InputError, match=r"^A worker on .* cannot import fastcm")
    with refused, serialization.restoring_refusals():
        raise RuntimeError(said)


def test_a_pool_without_fastcm(folder):
    with process_pool(initializer=exec, initargs=("import sys; sys.modules['fastcm'] = None",)) as pool:
        with pytest.raises(fastcm.InputError, match="cannot import fastcm"):
            fastcm.evaluate(folder, executor=pool)
        assert pool.submit(abs, -1).result() == 1


def test_a_pool_whose_workers_die(folder):
    with process_pool(initializer=os._exit, initargs=(1,)) as pool, pytest.raises(fastcm.InputError, match="broke"):
        fastcm.evaluate(folder, executor=pool)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"executor": "a name"}, "goes in scheduler="),
        ({"executor": ThreadPoolExecutor}, "not a type"),
        ({"executor": ThreadPoolExecutor(), "scheduler": ""}, "not both"),
        ({"scheduler": ""}, "takes an address"),
        ({"scheduler": 8786}, "address of a Dask scheduler, not 8786"),
    ],
)
def test_bad_calls(folder, options, words):
    with pytest.raises(fastcm.InputError, match=words):
        fastcm.evaluate(folder, **options)


def test_a_scheduler_without_dask(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(fastcm.InputError, match=r"fastcm\[dask\]"):
        fastcm.evaluate(folder, scheduler="inproc://nowhere")
