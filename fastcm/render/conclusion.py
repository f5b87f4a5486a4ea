"""What happened, in the few sentences that open a report."""

from collections.abc import Sequence

from fastcm.render import formats
from fastcm.render.explanations import known
from fastcm.render.tables import leaderboard, whole
from fastcm.render.tables.breakdowns import main_metrics
from fastcm.render.tables.cells import Cell, Summary, delta_cell, interval_title, metric_cell
from fastcm.render.tables.order import merit, sort_metric
from fastcm.render.tables.whole import Verdict
from fastcm.render.text import name_of, printable, shortened, slice_name
from fastcm.render.view import View

_MOST_NAMED = 3
_LONGEST_NAME = 80
_WORDS = {"good": "better", "bad": "worse"}


def conclusion(view: View) -> Verdict:
    """The gates' verdict leads. Without gates, a clear change sets the tone."""
    summary = view.summary
    kinds = {"steps": _of_trend, "candidates": _of_leaderboard, "candidate": _of_comparison}
    change, sentences = next((tell for key, tell in kinds.items() if key in summary), _of_result)(view)
    word, tone, checked = next(iter(whole.verdicts(summary, len(summary.get("checks", ())))), ("", change.tone, ""))
    message = " ".join(filter(None, [checked, *sentences]))
    return Verdict(word, tone if word or tone in _WORDS else "", printable(message))


def _of_result(view: View) -> tuple[Cell, list[str]]:
    result = view.summary
    change, told = _headline_figure(result, view.baseline_name or "the earlier state")
    return change, [f"The model's {told}.", _drift(result), _weakest_slices(result), _weakest_class(result)]


def _of_trend(view: View) -> tuple[Cell, list[str]]:
    last, [timeline] = view.summary, view.timelines
    change, told = _headline_figure(last, "".join(map(name_of, timeline.steps[-2:-1])))
    sentences = [f"At the last step, {name_of(last['name'])}, the model's {told}.", _drift(last)]
    for name in list(timeline.metrics)[:1]:
        for largest in timeline.largest_changes(name, 1):
            size, line = formats.signed(formats.number(timeline.size_of(name, largest))), timeline.lines[largest.line]
            place = name_of(timeline.steps[largest.step]) + (f", where {line}" if line else "")
            sentences.append(f"The change in {name} that stands out most is {size}, at {place}.")
    return change, sentences


def _headline_figure(result: Summary, baseline: str) -> tuple[Cell, str]:
    if (name := _headline(result)) is None:
        return Cell(""), "main metrics are undefined"
    value, change = metric_cell(result, name), delta_cell(result, name)
    told = f"{name} is {value.text}" + _in_brackets(_spread(result, value))
    if change.value is not None:
        told += f", {_moved(change)} {baseline}{_sureness(result, name, change)}"
    return change, told


def _drift(result: Summary) -> str:
    psi = result.get("drift", {}).get("psi")
    return "" if psi is None else f"The drift of the scores is {formats.number(psi)} (psi)."


def _of_comparison(view: View) -> tuple[Cell, list[str]]:
    comparison, models = view.summary, (name_of(view.about["candidate"]), name_of(view.about["baseline"]))
    names = leaderboard.judged_metrics(comparison)
    change, sentence = _versus(comparison, comparison["baseline"], names, *models)
    weakest = _weakest_slices(comparison["candidate"], f" of {models[0]}")
    return change, [sentence, _dissent(comparison, names, change, models[0]), weakest]


def _of_leaderboard(view: View) -> tuple[Cell, list[str]]:
    board, baseline = view.summary, name_of(view.about["baseline"])
    names, entries = leaderboard.judged_metrics(board), leaderboard.ranked(board)
    best, model = entries[0], name_of(entries[0]["name"])
    change, sentence = _versus(best, board["baseline"], names, model, baseline)
    is_ranked = best["candidate"]["metrics"][names[0]] is not None
    opening = f"Of {len(entries):,} candidates, {model} ranks first by {names[0]}." if is_ranked else ""
    weakest = _weakest_slices(best["candidate"], f" of {model}")
    return change, [opening, sentence, _dissent(best, names, change, model), weakest]


def _headline(result: Summary) -> str | None:
    """Precision alone would be a poor one for hard predictions."""
    asked, main = whole.asked_of(result), main_metrics(result)
    if not asked.metrics and main[:1] == ["precision"]:
        main.insert(0, "f1")
    names = [sort_metric(asked, result), *main]
    return next((name for name in names if name and result["metrics"].get(name) is not None), None)


def _versus(comparison: Summary, baseline: Summary, names: Sequence[str], new: str, old: str) -> tuple[Cell, str]:
    name = next((name for name in names if delta_cell(comparison, name).value is not None), None)
    if name is None:
        return Cell(""), f"{new} and {old} cannot be compared: {names[0]} is undefined."
    change, delta = delta_cell(comparison, name), comparison["delta"][name]
    evidence = [f"change {change.text}", _spread(comparison, change)]
    if (p_value := delta.get("p_holm", delta.get("p_value"))) is not None:
        text = formats.p_value(p_value)
        evidence.append(
            ("Holm's p " if "p_holm" in delta else "p ") + (f"< {text[1:]}" if "<" in text else f"= {text}")
        )
    figures = " against ".join(metric_cell(side, name).text for side in (comparison["candidate"], baseline))
    if change.tone in _WORDS:
        opening = f"{new} is {_WORDS[change.tone]} than the baseline, {old}"
    elif change.interval and _has_direction(name):
        opening = f"There is no clear difference between {new} and the baseline, {old}"
    else:
        opening = f"{new} is set against the baseline, {old}, with no test of which is better"
    return change, f"{opening}: {name} is {figures}{_in_brackets(*evidence)}."


def _dissent(comparison: Summary, names: Sequence[str], change: Cell, model: str) -> str:
    """Name the main metrics that tell another story than the first."""
    clauses = [
        f"{word} on {', '.join(those)}"
        for tone, word in _WORDS.items()
        if tone != change.tone and (those := [name for name in names if delta_cell(comparison, name).tone == tone])
    ]
    return f"But {model} is {' and '.join(clauses)}." if clauses else ""


def _moved(change: Cell) -> str:
    size = formats.as_float(change.value)
    return f"{'up' if size > 0 else 'down'} {change.text.lstrip('+-')} from" if size else "the same as in"


def _sureness(result: Summary, name: str, change: Cell) -> str:
    if change.tone in _WORDS:
        return f": {_WORDS[change.tone]}, by more than chance explains"
    if not change.value:
        return ""
    if change.interval:
        return ", which may be chance" if _has_direction(name) else ""
    low, high = map(formats.as_float, result["delta"][name].get("bounds", [change.value] * 2))
    return ", which is within the proven bounds" if low <= 0 <= high else " (not tested against chance)"


def _has_direction(name: str) -> bool:
    return bool((metric := known(name)) and metric.better)


def _spread(result: Summary, cell: Cell) -> str:
    return f"{interval_title(result)} {cell.interval}" if cell.interval else cell.margin


def _in_brackets(*facts: str) -> str:
    return f" ({', '.join(filter(None, facts))})" if any(facts) else ""


def _weakest_slices(result: Summary, whose: str = "") -> str:
    if "weak_slices" not in result or not whole.has_labels(result):
        return ""
    if not (weak := result["weak_slices"]):
        return f"No slice{whose} was found weaker than the whole by more than chance explains."
    named = [
        f"{shortened(slice_name(part['by']), _LONGEST_NAME)} ({formats.number(part['value'])})"
        for part in weak[:_MOST_NAMED]
    ]
    if len(named) == 1:
        return f"The weakest slice{whose}, by {weak[0]['metric']}, is {named[0]}."
    return f"The weakest slices{whose}, by {weak[0]['metric']}, are {', '.join(named[:-1])} and {named[-1]}."


def _weakest_class(result: Summary) -> str:
    classes = [part for part in result.get("classes", ()) if part["metrics"].get("f1") is not None]
    if len({part["metrics"]["f1"] for part in classes}) < 2 or whole.asked_of(result).metrics:
        return ""
    weakest = min(classes, key=lambda part: merit(part, "f1"))
    name, noun = shortened(name_of(weakest["class"]), _LONGEST_NAME), whole.task_of(result).nouns[0]
    return f"The {noun} with the lowest f1 is {name} ({formats.number(weakest['metrics']['f1'])})."
