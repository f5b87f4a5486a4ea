"""What every output for people opens with: its title, the verdict of the checks, and the findings."""

import math
from collections import Counter
from typing import NamedTuple

from fastcm.checks.gates import Check
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables.cell_table import Tone
from fastcm.text import name_of, plural, printable, slice_name

_TONES: dict[str, Tone] = {"fail": "bad", "undecided": "unsure", "pass": "good"}
_WORDS = {"fail": "failed", "undecided": "undecided", "pass": "passed"}


class Line(NamedTuple):
    word: str
    tone: Tone
    message: str


def title(outcome: Outcome) -> str:
    """Name the task and, when a part of a result is shown on its own, that part."""
    part = outcome.main
    own = "Scores without labels" if part.model.settings.no_label else f"{str(part.task.name).capitalize()} evaluation"
    several = f"Leaderboard of {len(outcome.parts):,} candidates"
    titles = {"result": own, "comparison": "Comparison of two models", "leaderboard": several, "trend": "Trend"}
    text = titles[outcome.kind]
    text += f" where {printable(slice_name(by))}" if (by := part.by()[0]) else ""
    text += f" of class {name_of(part.class_names()[0])}" if part.of_classes else ""
    return f"{text} at {printable(part.point.name)}" if part.point else text


def scope(outcome: Outcome) -> str:
    return "; ".join(scope_lines(outcome))


def scope_lines(outcome: Outcome) -> list[str]:
    """Say what was evaluated and what was left out, and then what each join matched."""
    if outcome.kind == "trend":
        ends = " to ".join(name_of(step.name) for step in outcome.parts[:: max(1, len(outcome.parts) - 1)])
        return [f"{plural(len(outcome.parts), 'step')}, {ends}"]
    part, rows = outcome.main, {name: counts.item() for name, counts in outcome.main.rows().items()}
    text = plural(rows["evaluated"], "row")
    if left_out := [f"{rows[why]:,} {why}" for why in ("dropped", "filtered") if rows[why]]:
        text += f" of {rows['read']:,} read ({', '.join(left_out)})"
    text += f", {plural(len(part.model.items_of(part.subsets.item())), *part.task.nouns)}" if part.has_classes else ""
    fates = (", ".join(f"{count:,} {fate}" for fate, count in join.counts.items()) for join in part.joins)
    return [text, *(f"{name_of(join.name)}: {own}" for join, own in zip(part.joins, fates, strict=True))]


def warnings(outcome: Outcome) -> list[str]:
    return [printable(message) for _, message in outcome.warnings]


def verdicts(outcome: Outcome, most: int) -> list[Line]:
    """The verdict of all checks together, unless there is only one, and then the checks, the worst first.

    Of more than `most`, it lists only those of the worst verdict, and none that passed.
    """
    checks = sorted(outcome.checks, key=severity)
    if not checks:
        return []
    tally, worst = Counter(check["verdict"] for check in checks), checks[0]["verdict"]
    counts = ", ".join(f"{count:,} {_WORDS[word]}" for word, count in tally.items())
    opening = f"{plural(len(checks), 'check')}: {counts}."
    if len(checks) > most:
        checks = checks[: 0 if worst == "pass" else min(tally[worst], most)]
        opening += f" The worst {len(checks):,} are shown." if 0 < len(checks) < tally[worst] else ""
    lines = [Line(worst.upper(), _TONES[worst], opening)] if len(outcome.checks) > 1 else []
    for check in checks:
        # A failure's message has the limit already.
        message = f"{check['rule']}: " * (check["verdict"] == "pass") + check["message"]
        lines.append(Line(check["verdict"].upper(), _TONES[check["verdict"]], printable(message)))
    return lines


def severity(check: Check) -> tuple[int, float]:
    """Those that are forgiven come last. Large values go by their relative shortfall, so that rules compare."""
    rank, value = 2 * list(_TONES).index(check["verdict"]) + check.get("forgivable", False), check["value"]
    if check["verdict"] == "pass" or value != value or "limit" not in check:
        return rank, -math.inf
    margin = (value - check["limit"]) * (1 if ">" in check["rule"].rpartition("]")[2] else -1)
    return rank, margin if math.isinf(margin) else margin / max(abs(value), abs(check["limit"]), 1)


def findings(outcome: Outcome, most: int) -> list[Line]:
    """With none, what was looked for."""
    listed, scope = outcome.findings
    lines = [
        Line("", "good" if each["kind"] == "better" else "bad", printable(each["message"])) for each in listed[:most]
    ]
    if len(listed) > most:
        lines.append(Line("", "faint", f"And {plural(len(listed) - most, 'more finding')}."))
    return lines or [Line("", "faint", scope)] * bool(scope)
