"""`--metrics` and `--sort`: the metrics that a call names, checked before a scan as those of gates are."""

from collections.abc import Iterator

from fastcm.errors import InputError
from fastcm.formulas.catalog import CATALOG, find
from fastcm.formulas.drift import KS, PSI
from fastcm.options.points import PointRule
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.results.rules import Rule, lack_of, named, task_fault
from fastcm.tasks import TASKS, Task

# Each class has these, though its task has only their averages.
_OF_CLASSES = ("counts", "ranking", "probability", "operating point")


def with_usual_names(options: Options) -> Options:
    def usual(flag: str, text: str) -> str:
        across, _, name = text.lower().rpartition(".")
        try:
            return ".".join(filter(None, [across, named(across, name)]))
        except InputError as error:
            raise InputError(f"In {flag}: {error}") from None

    # Drift has a key of its own, and is shown wherever there is a baseline.
    texts = options.metrics and [text for text in options.metrics if text.lower() not in (PSI, KS)]
    if options.metrics and not texts:
        raise InputError("Drift is always shown. In --metrics, name a metric to go with it, such as mean_score.")
    metrics = texts and tuple(dict.fromkeys(usual("--metrics", text) for text in texts))
    sort = options.sort and usual("--sort", options.sort)
    if sort and ("." in sort or find(sort).family == "operating point"):
        raise InputError(f"--sort takes a metric that each slice or class has at --threshold, which {sort} is not.")
    return options.replace(metrics=metrics, sort=sort)


def check_choices(options: Options, settings: Settings) -> None:
    if options.gains and not settings.scored:
        raise InputError("--gains needs scores, and there are only predictions. Evaluate with --score.")
    if isinstance(options.threshold, PointRule) and settings.predicted:
        raise InputError(
            f"--threshold {options.threshold.name} cannot decide the counts, since predictions do. Use --at."
        )
    if settings.is_wide and (options.gains or options.at or options.max_fpr):
        raise InputError(f"With {settings.width:,} classes nothing is kept by class, for --at, --gains or --max-fpr.")
    for rule in _as_rules(options):
        if lack := lack_of(rule, options, settings):
            raise InputError(f"{rule.text} needs {lack}.")


def choice_refusals(options: Options) -> dict[Task, str]:
    """For each task that lacks a named metric, the message that says so."""
    found = {}
    for rule in _as_rules(options):
        of_classes = not rule.across and rule.metric in CATALOG and CATALOG[rule.metric].family in _OF_CLASSES
        for task in () if of_classes else TASKS.values():
            if fault := task_fault(rule, task):
                found[task] = f"{rule.text} {fault}"
    return found


def _as_rules(options: Options) -> Iterator[Rule]:
    for flag, names in (("--metrics", options.metrics or ()), ("--sort", filter(None, [options.sort]))):
        for name in names:
            across, _, metric = name.rpartition(".")
            point = next((rule for rule in options.at if rule.kind == {"lift": "top", "cost": "cost"}.get(name)), None)
            yield Rule(f"{flag} {name}", False, metric, point, "", 0, False, across=across)
