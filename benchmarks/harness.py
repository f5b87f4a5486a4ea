"""Data, clocks and records for the benchmarks. FASTCM_BENCH_TINY=1 shrinks every size, to check that they run."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TINY = os.environ.get("FASTCM_BENCH_TINY") == "1"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
FASTCM = [sys.executable, "-m", "fastcm"]
MILLION = 1_000_000

# A child inherits its parent's peak, so a small process stands between the test and the command.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def sized(count, tiny=20_000):
    return min(count, tiny) if TINY else count


def predictions(rows, seed=0):
    """Return int8 labels, 10% positive, and float32 probabilities."""
    rng = np.random.default_rng(seed)
    labels = rng.random(rows, np.float32) < 0.1
    logits = rng.standard_normal(rows, np.float32) + np.float32(1.5) * labels - np.float32(2.5)
    return labels.astype(np.int8), 1 / (1 + np.exp(-logits))


def write_dump(path, rows, columns=lambda label, score: {"label": label, "score": score}, **options):
    """Write a Parquet file in row groups of 1M, with pyarrow's defaults unless told otherwise."""
    tables = (pa.table(columns(*predictions(min(MILLION, rows - at), at))) for at in range(0, rows, MILLION))
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, **options) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    return path


def peak_memory(command):
    """Run a command. Return its peak resident memory in MiB, and its output."""
    run = subprocess.run([sys.executable, "-c", _MEASURE, *map(str, command)], stdout=subprocess.PIPE, check=True)
    output, _, peak = run.stdout.decode().rstrip().rpartition("\n")
    return float(peak), output


def new_machine(site, folder):
    """Give a way to run commands with a fresh install and an empty home, where no library has cached anything."""
    shutil.copytree(site, folder / "site")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_", "MPL"))}
    environment = kept | {"PYTHONPATH": str(folder / "site"), "HOME": str(folder)}
    (folder.parent / "tiny.csv").write_text("label,score\n0,0.1\n1,0.8\n0,0.4\n1,0.35\n")

    def run(*command):
        done = subprocess.run(command, env=environment, cwd=folder.parent, capture_output=True, text=True, check=True)
        assert "Compiling" not in done.stderr
        return done.stdout

    return run


def best_time(call, rounds):
    times = []
    for _ in range(1 if TINY else rounds):
        start = time.perf_counter()
        value = call()
        times.append(time.perf_counter() - start)
    return min(times), value


class Contest:
    """Times fastcm and then its peers, and records each figure beside its target. Times are the best of the rounds."""

    def __init__(self, benchmark):
        self.benchmark = benchmark
        self.figures = benchmark.extra_info.setdefault("figures", [])

    def ours(self, call, rows=None, rounds=5, warm=True):
        value = self.benchmark.pedantic(call, rounds=1 if TINY else rounds, warmup_rounds=int(warm and not TINY))
        self.seconds = self.benchmark.stats.stats.min if self.benchmark.stats else float("nan")
        if rows:
            self.record("rows a second", rows / self.seconds)
        return value

    def faster_than(self, peer, call, at_least=None, rounds=3):
        self.peer_seconds, value = best_time(call, rounds)
        self.record(f"speed-up over {peer}", self.peer_seconds / self.seconds, at_least=at_least, better="higher")
        return value

    def relative_to(self, peer, call, at_most=None, rounds=5):
        self.peer_seconds, value = best_time(call, rounds)
        self.record(f"time over {peer}", self.seconds / self.peer_seconds, at_most=at_most, better="lower")
        return value

    def record(self, what, value, at_least=None, at_most=None, better=None):
        """Figures with a target and a `better` direction are compared between runs."""
        self.figures.append({"what": what, "value": value, "at_least": at_least, "at_most": at_most, "better": better})
