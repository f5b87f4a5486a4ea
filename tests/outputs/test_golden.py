"""What programs read does not change by accident. To write the file anew, run this module as a script."""

import gzip
import json
import tempfile
from pathlib import Path

import pytest

from calls import CALLS

GOLDEN = Path(__file__).parents[1] / "fixtures" / "golden.json.gz"
KEYS = ("model", "step", "by", "slice", "class", "rule", "metric")


def outputs_of(result):
    found = {"json": result.to_dict()}
    found["table"] = {"|".join(str(row.get(key)) for key in KEYS): row for row in result.table().to_pylist()}
    if hasattr(result, "flat"):
        with tempfile.TemporaryDirectory() as folder:
            result.prometheus(gauges := Path(folder, "m.prom"))
            result.junit(checks := Path(folder, "checks.xml"))
            samples = (line.rpartition(" ") for line in gauges.read_text().splitlines() if line[0] != "#")
            found |= {"prometheus": {name: float(value) for name, _, value in samples}, "junit": checks.read_text()}
        found["flat"] = result.flat()
    return found


def differences(ours, golden, path=""):
    """New keys are no difference."""
    if isinstance(golden, dict) and isinstance(ours, dict):
        for key, value in golden.items():
            yield from differences(ours[key], value, f"{path}/{key}") if key in ours else [f"{path}/{key} is gone"]
    elif isinstance(golden, list) and isinstance(ours, list) and len(golden) == len(ours):
        for at, pair in enumerate(zip(ours, golden, strict=True)):
            yield from differences(*pair, f"{path}/{at}")
    elif type(ours) is not type(golden) or ours != (pytest.approx(golden, 1e-8) if type(golden) is float else golden):
        yield f"{path}: {golden!r} became {ours!r}"


@pytest.mark.parametrize("call", CALLS)
def test_the_outputs_are_as_they_were(call):
    golden = json.loads(gzip.decompress(GOLDEN.read_bytes()))[call]
    assert list(differences(json.loads(json.dumps(outputs_of(CALLS[call]()))), golden))[:8] == []


if __name__ == "__main__":
    GOLDEN.write_bytes(
        gzip.compress(json.dumps({name: outputs_of(call()) for name, call in CALLS.items()}).encode(), mtime=0)
    )
