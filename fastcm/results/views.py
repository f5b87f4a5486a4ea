"""What the renderers are given besides the JSON: the bins, the heaviest errors, and what was read and how."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastcm.formulas.drift import KS, PSI
from fastcm.options import unlabelled
from fastcm.render.tables.drift import most_drifted
from fastcm.render.text import slice_name
from fastcm.render.view import Asked, Confused, View
from fastcm.results import history
from fastcm.results.chance import threshold_note
from fastcm.results.drift import Drift
from fastcm.results.evaluation import Evaluation
from fastcm.results.selection import Selection

_MOST_CONFUSED = 20
_DRIFTED_SLICES = 2
_OF_MODEL = ("score", "pred")


def result_view(result: Selection, summary: dict[str, Any], drift: Drift | None, baseline_name: str) -> View:
    evaluation = result.evaluation
    return View(
        {"task": result.task.name, "no_label": evaluation.state.settings.no_label} | summary,
        _histograms(result),
        evaluation.state.settings.raw_logits,
        _most_confused(result),
        _sources(evaluation),
        _about(evaluation),
        (_matrix_note(result),),
        negated=evaluation.state.settings.negates,
        drifted=_drifted(result, summary, drift) if drift else {},
        timelines=tuple(history.of_periods(evaluation, _over_time(evaluation))) if result.is_whole else (),
        baseline_name=baseline_name,
    )


def _drifted(result: Selection, summary: dict[str, Any], drift: Drift) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    histograms, slices = result.evaluation.state.histograms, most_drifted(summary, _DRIFTED_SLICES)
    subsets = {slice_name(part["by"]): result.evaluation.slices.find(part["by"]) for part in slices}
    return {
        name: (before, histograms.of(subset))
        for name, subset in ({"": result.subsets.item()} | subsets).items()
        if histograms and (before := drift.baseline_bins(subset)) is not None
    }


def trend_view(
    key: str, steps: Sequence[tuple[str, Evaluation, Drift | None]], summary: dict[str, Any], sources: list[str]
) -> View:
    """A page leads with the last step, so its metrics stand beside the trend's own keys."""
    evaluations, last = [evaluation for _, evaluation, _ in steps], summary["steps"][-1]
    # Labels may be missing from the latest steps.
    labelled = [each for each in evaluations if not _lacks_labels(each)]
    drawn = labelled if labelled and labelled[0].options.metrics else labelled + evaluations
    names = dict.fromkeys(name for each in drawn for name in _over_time(each, True))
    leading = {name: held for name, held in last.items() if name not in ("confusion_matrix", "classes")}
    timeline = history.of_steps(key, steps, [*names, PSI, KS])
    leading |= {"no_label": _lacks_labels(evaluations[-1]), "asked": asked_of(evaluations[-1])}
    return View(leading | summary, sources=sources, timelines=(timeline,))


def _lacks_labels(evaluation: Evaluation) -> bool:
    return bool(evaluation.state.settings.no_label)


def _over_time(evaluation: Evaluation, at_length: bool = False) -> Sequence[str]:
    """The metrics to draw."""
    if evaluation.options.metrics:
        return evaluation.options.metrics
    if _lacks_labels(evaluation):
        return unlabelled.METRICS
    return evaluation.task.main_metrics + evaluation.task.lesser_metrics * at_length


def asked_of(evaluation: Evaluation) -> Asked:
    options, settings = evaluation.options, evaluation.state.settings
    ordered = frozenset(key.name for keys in settings.by for key in keys if not key.is_plain)
    return Asked(options.metrics or (), options.sort, options.min_rows, ordered)


def comparison_view(sides: dict[str, Selection], summary: dict[str, Any]) -> View:
    columns = {side: columns_of(result.evaluation) for side, result in sides.items()}
    return replace(_models_view(sides, summary, columns), matrix_notes=tuple(map(_matrix_note, sides.values())))


def leaderboard_view(models: dict[str, Selection], summary: dict[str, Any]) -> View:
    """The baseline comes first."""
    names = ", ".join(entry["name"] for entry in summary["candidates"])
    return _models_view(models, summary, {"baseline": next(iter(models)), "candidates": names})


def _models_view(models: dict[str, Selection], summary: dict[str, Any], columns: dict[str, str]) -> View:
    *_, last = models.values()
    evaluation = last.evaluation
    bins = {name: list(found.values()) for name, result in models.items() if (found := _histograms(result))}
    return View(
        summary,
        {} if last.task.has_classes else {name: own for name, [own] in bins.items()},
        evaluation.state.settings.raw_logits,
        sources=_sources(evaluation),
        about=columns | {caption: text for caption, text in _about(evaluation).items() if caption not in _OF_MODEL},
        class_histograms=bins if last.task.has_classes else {},
        negated=evaluation.state.settings.negates,
    )


def columns_of(evaluation: Evaluation) -> str:
    """Name a model of a comparison."""
    return ", ".join(column for option in _OF_MODEL for column in evaluation.runs[0].options.get(option, ()))


def _histograms(result: Selection) -> dict[str, np.ndarray]:
    """By the name of the positive class."""
    histograms = result.evaluation.state.histograms
    if histograms is None:
        return {}
    units = (result.classes() if result.task.has_classes else result).items.tolist()
    return {str(result.evaluation.sides(unit)[0]): histograms.of(unit) for unit in units}


def _most_confused(result: Selection) -> list[Confused]:
    if not (result.task.exclusive_classes and result.by_class):
        return []
    truth, pred, mass = result.evaluation.pairs_of(result.subsets.item())
    heaviest = np.argsort(-mass * (truth != pred), kind="stable")[:_MOST_CONFUSED]
    class_of = result.evaluation.class_of
    return [
        Confused(class_of(true), class_of(said), weight.item(), mass[(truth == said) & (pred == true)].sum().item())
        for true, said, weight in zip(truth[heaviest], pred[heaviest], mass[heaviest], strict=True)
        if true != said
    ]


def _matrix_note(result: Selection) -> str:
    return threshold_note(result.evaluation) if result.is_whole else ""


def _sources(evaluation: Evaluation) -> list[str]:
    return list(dict.fromkeys(run.source for run in evaluation.runs))


def _about(evaluation: Evaluation) -> dict[str, str]:
    settings, runs = evaluation.state.settings, evaluation.runs
    options = dict.fromkeys(option for run in runs for option in run.options)
    facts = {
        option: ", ".join(dict.fromkeys(value for run in runs for value in run.options.get(option, ())))
        for option in options
    }
    facts["tags"] = ", ".join(map("=".join, evaluation.options.tag))
    facts["files"] = f"{files:,}" if (files := sum(len(run.files) for run in runs)) else ""
    facts["runs merged"] = f"{len(runs):,}" if len(runs) > 1 else ""
    facts["by"] = "; ".join(",".join(key.name for key in keys) for keys in settings.by)
    facts["group"] = ",".join(settings.group or ())
    if settings.scored:
        facts["scores"] = (
            ("logits" if settings.logits else "as given") + ", " + ", ".join(sorted(evaluation.state.score_types))
        )
        facts["bins"] = f"at most {settings.bins:,}"
        facts["pins"] = ", ".join(map(repr, settings.as_given("pins")))
        facts["direction"] = "a lower score is more positive" if settings.negates else ""
    return {caption: text for caption, text in facts.items() if text}
