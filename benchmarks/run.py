"""Run the benchmarks, print each figure beside its target, save the run, and compare it with an earlier one."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RUNS = ROOT / ".benchmarks"


def figures(path):
    return {
        (benchmark["name"].removeprefix("test_"), figure["what"]): figure
        for benchmark in json.loads(path.read_text())["benchmarks"]
        for figure in benchmark["extra_info"].get("figures", [])
    }


def target(figure):
    value, low, high = figure["value"], figure["at_least"], figure["at_most"]
    limits = [f"{sign} {limit:g}" for sign, limit in ((">=", low), ("<=", high)) if limit is not None]
    missed = (low is not None and value < low) or (high is not None and value > high)
    return ", ".join(limits) + (" MISSED" if missed else "")


def fall(figure, earlier):
    """The share by which a ratio or a size that has a target has got worse."""
    if not earlier or not figure["better"] or not target(figure):
        return 0
    ratio = figure["value"] / earlier["value"]
    return 1 - (ratio if figure["better"] == "higher" else 1 / ratio)


def report(now, before, margin):
    """Print the figures, and return whether any has fallen past the margin."""
    heading, fallen = None, False
    for key, figure in now.items():
        if key[0] != heading:
            print(f"\n{(heading := key[0])}")
        value, worse = figure["value"], fall(figure, before.get(key)) > margin
        shown = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
        note = f"FELL from {before[key]['value']:.3g}" if worse else ""
        print(f"  {key[1]:<48}{shown:>14}  {target(figure):<20}{note}".rstrip())
        fallen |= worse
    return fallen


def main():
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark", description=__doc__, epilog="Other arguments go to pytest."
    )
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmarks run; save nothing")
    parser.add_argument("--against", type=Path, help="a saved run [default: the latest that has each figure]")
    parser.add_argument("--margin", type=float, default=0.3, help="exit 1 when a ratio falls by more [default: 0.3]")
    options, rest = parser.parse_known_args()
    earlier = [options.against] if options.against else [] if options.tiny else sorted(RUNS.glob("*.json"))
    before = {key: figure for path in earlier for key, figure in figures(path).items()}

    with tempfile.TemporaryDirectory() as scratch:
        record = Path(scratch, "run.json")
        command = [sys.executable, "-m", "pytest", "-q", "-o", "testpaths=benchmarks", "--benchmark-quiet"]
        environment = os.environ | {"FASTCM_BENCH_TINY": str(int(options.tiny))}
        status = subprocess.run([*command, f"--benchmark-json={record}", *rest], cwd=ROOT, env=environment).returncode
        if not record.exists() or not record.stat().st_size:
            return status or 1
        now = figures(record)
        if options.tiny:
            return status
        RUNS.mkdir(exist_ok=True)
        (saved := RUNS / time.strftime("%Y-%m-%dT%H%M%S.json")).write_bytes(record.read_bytes())
    fallen = report(now, before, options.margin)
    print(
        f"\nSaved as {saved.relative_to(ROOT)}." + (f" A figure fell by over {options.margin:.0%}." if fallen else "")
    )
    return status or int(fallen)


if __name__ == "__main__":
    sys.exit(main())
