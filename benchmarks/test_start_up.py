import itertools
import os
import subprocess
import sys

import pytest

from harness import FASTCM


def run(command, **environment):
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("case", "at_most"), [("help", 0.08), ("1M rows", 0.8), ("1M rows with an empty cache", 4)])
def test_start_up(contest, dump, scratch, case, at_most):
    arguments, caches = ["--help"] if case == "help" else ["eval", dump(1)[0]], itertools.count()

    def ours():
        cold = {"NUMBA_CACHE_DIR": str(scratch / str(next(caches)))} if "empty" in case else {}
        return run([*FASTCM, *arguments], **cold)

    assert ("Usage" if case == "help" else "roc_auc") in contest.ours(ours, rounds=2 if "empty" in case else 7)
    imports = [sys.executable, "-c", "import pandas, sklearn.metrics"]
    contest.relative_to("importing pandas and scikit-learn", lambda: run(imports), at_most=at_most)
    contest.record("seconds", contest.seconds)
