"""The fixed cost of a command, as installed from a wheel."""

import sys
from functools import partial

import pytest

from harness import FASTCM, TINY, best_time, new_machine
from layouts import CLASS_COLUMNS, CLASS_SCORES

ROUNDS = 1 if TINY else 5
NIGHTLY = "--by country --weight weight --ci --save today.fcm --against yesterday.fcm --report report.html"
COMMANDS = {
    "CSV": "eval tiny.csv",
    "plain": "eval {clicks}",
    "sliced": "eval {clicks} --by country",
    "nightly": f"eval {{clicks}} {NIGHTLY}",
    "multiclass": "eval {classes} --label class --classes 0,1,2,3,4,5,6,7,8,9 --score "
    + " --score ".join(CLASS_SCORES),
    "compare by group": "compare {clicks} --baseline score --candidate score_2 --group user_id",
}


@pytest.mark.parametrize("case", COMMANDS)
def test_first_run(contest, site, layout, scratch, case):
    data = {"classes": layout("spark", CLASS_COLUMNS, 5)[0]} if case == "multiclass" else {"clicks": layout("spark")[0]}
    command = [*FASTCM, *(word.format(**data) for word in COMMANDS[case].split())]
    earlier, *machines = (new_machine(site, scratch / str(number)) for number in range(ROUNDS + 1))
    if case == "nightly":
        yesterday = layout("spark", millions=1)[0]
        earlier(*FASTCM, "eval", yesterday, "--by", "country", "--weight", "weight", "--save", "yesterday.fcm")
    # The data and the libraries are in the page cache for both.
    earlier(*command)
    # Each second run follows its first, so that the machine's changing speed meets both alike.
    runs = contest.ours(
        lambda: [best_time(partial(run, *command), 1) for run in machines for _ in range(2)], rounds=1, warm=False
    )
    assert all("roc_auc" in output for _, output in runs)
    first, second = (min(seconds for seconds, _ in runs[start::2]) for start in range(2))
    contest.record("time over the second run", first / second, at_most=1.3, better="lower")
    contest.record("seconds", first)


@pytest.mark.parametrize("case", ["CSV", "Parquet"])
def test_tiny_file(contest, site, layout, scratch, case):
    run, file = (
        new_machine(site, scratch / "home"),
        "tiny.csv" if case == "CSV" else layout("pandas", millions=0.001)[0],
    )
    assert "roc_auc" in contest.ours(lambda: run(*FASTCM, "eval", file), rounds=15)
    imports = sys.executable, "-c", "import numba, pyarrow.parquet"
    contest.relative_to("importing Numba and pyarrow", lambda: run(*imports), at_most=1.15, rounds=15)
    contest.record("seconds", contest.seconds)


@pytest.mark.parametrize(("case", "at_most"), [("help", 0.08), ("1M rows", 0.8)])
def test_start_up(contest, site, dump, scratch, case, at_most):
    run, arguments = new_machine(site, scratch / "home"), ["--help"] if case == "help" else ["eval", dump(1)[0]]
    assert ("Usage" if case == "help" else "roc_auc") in contest.ours(lambda: run(*FASTCM, *arguments), rounds=7)
    imports = sys.executable, "-c", "import pandas, sklearn.metrics"
    contest.relative_to("importing pandas and scikit-learn", lambda: run(*imports), at_most=at_most)
    contest.record("seconds", contest.seconds)
