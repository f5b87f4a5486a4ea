import numpy as np
import pytest

import fastcm
from harness import MILLION, predictions, sized


@pytest.mark.parametrize("ci", [False, True], ids=["plain", "intervals"])
def test_report_of_1000_slices(contest, tmp_path, ci):
    labels, scores = predictions(sized(MILLION))
    shops = np.arange(len(labels)) % 1000
    result = fastcm.evaluate(label=labels, score=scores, by={"shop": shops}, at="precision>=0.5", ci=ci)
    path = tmp_path / "report.html"
    contest.ours(lambda: result.report(path), rounds=2)
    megabytes = path.stat().st_size / 1e6
    contest.record("size in MB", megabytes, at_most=2, better="lower")
    assert ">999</td>" in path.read_text("utf-8")
    assert megabytes < 2
