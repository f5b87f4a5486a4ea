"""Real engines on 127.0.0.1, with two workers each. The benchmarks start theirs here too."""

import importlib.util
import multiprocessing
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest


def require(*modules, java=False):
    """Skip without them, or fail if FASTCM_TEST_ALL=1."""
    lacking = [module for module in modules if importlib.util.find_spec(module) is None]
    if java and not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        lacking.append("Java")
    if lacking:
        (pytest.fail if os.environ.get("FASTCM_TEST_ALL") == "1" else pytest.skip)(f"needs {' and '.join(lacking)}")


def process_pool(**options):
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), **options)


@contextmanager
def dask_client():
    require("dask", "distributed", "pandas")
    from distributed import Client, LocalCluster

    # Dask sets variables for its workers in this process, where they would reach every later command.
    with mock.patch.dict(os.environ):
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        )
    with cluster:
        client = Client(cluster, set_as_default=False)
        try:
            yield client
        finally:
            client.close()


@contextmanager
def spark_session(settings):
    require("pyspark", "pandas", java=True)
    from pyspark.sql import SparkSession

    local = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
    }
    with mock.patch.dict(os.environ, PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1"):
        session = SparkSession.builder.config(map=local | settings).getOrCreate()
    try:
        yield session
    finally:
        session.stop()
        # The JVM outlives its session, and ends when its input does.
        jvm = session.sparkContext._gateway.proc
        jvm.stdin.close()
        jvm.wait()
