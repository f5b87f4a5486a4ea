"""`--threshold RULE`: a pass of its own picks each model's threshold, on the whole."""

import math
from dataclasses import replace

from fastcm.errors import InputError
from fastcm.formulas.points import THRESHOLD
from fastcm.options.point_rules import PointRule
from fastcm.passes.heavy_ties import part_ties
from fastcm.passes.work import Work
from fastcm.scan.scan_pass import ScanPass
from fastcm.statistics.histogram import Histogram
from fastcm.statistics.operating_points import operating_point


def pick_thresholds(work: Work) -> None:
    """They are those of `--at`. The pass counts the rows that the scan will, and collects only their bins."""
    options, scan, rule = work.options, work.scan, work.options.threshold
    assert isinstance(rule, PointRule)
    demands = [demand for demand in scan.demands if not {"--by", "--worst"} & set(demand.needs)]
    first = ScanPass(options._replace(threshold=None, by=(), worst=None, keep=()), demands, scan.models)
    first.statistics = (Histogram(),)
    own = replace(work, scan=first, points=[rule], states=work.job.run(first).states)
    own.states[0].check_counted(work.job.name)
    if not options.one_pass:
        part_ties(own)
    if options.exact:
        from fastcm.passes.exact.exact_pass import make_exact

        make_exact(own)
    points = (operating_point(state.reading(options), rule)[THRESHOLD].item() for state in own.states)
    scan.thresholds = found = list(map(own.states[0].settings.oriented, points))
    for model, threshold in zip(scan.models, found, strict=True):
        if math.isnan(threshold):
            raise InputError(
                f"No threshold on {', '.join(model.score)} satisfies --threshold {rule.name}. Loosen the rule; "
                "--curve and --report show what each threshold gives."
            )
