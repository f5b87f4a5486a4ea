"""`--threshold RULE`: a pass of its own picks each model's threshold, on the whole."""

import math

from fastcm.api.reporting import Reporter
from fastcm.api.settling import refined, without_wide_ties
from fastcm.engines.jobs import Job
from fastcm.errors import InputError
from fastcm.formulas.points import THRESHOLD
from fastcm.options.points import PointRule
from fastcm.results.binary import operating_point
from fastcm.scan.passes import ScanPass
from fastcm.statistics.histogram import Histogram
from fastcm.tasks import TASKS


def picked_thresholds(rule: PointRule, job: Job, scan: ScanPass, reporter: Reporter) -> list[float]:
    """They are those of `--at`. The pass counts the rows that `scan` will, and collects only their bins."""
    options = reporter.options
    message = f"--threshold {rule.name} picks one threshold, so it needs a binary task. For each class's, use --at."
    refusals = reporter.refusals | {task: message for task in TASKS.values() if task.has_classes}
    first = ScanPass(options.replace(threshold=None, by=(), worst=None, keep=()), refusals, scan.models)
    first.statistics = (Histogram(),)
    states = job.run(first).states
    states[0].check_counted(job.name)
    states = without_wide_ties(states, job, first, reporter)
    if options.exact:
        states = refined(states, job, first, reporter, [rule])
    found = [state.settings.oriented(operating_point(state, rule, options)[THRESHOLD].item()) for state in states]
    for model, threshold in zip(scan.models, found, strict=True):
        if math.isnan(threshold):
            raise InputError(
                f"No threshold on {', '.join(model.score)} satisfies --threshold {rule.name}. Loosen the rule; "
                "--curve and --report show what each threshold gives."
            )
    return found
