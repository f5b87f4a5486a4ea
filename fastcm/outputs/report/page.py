"""The report's page: the verdict and the findings first, and then their evidence."""

from datetime import date

from fastcm.estimates.model import Estimates
from fastcm.estimates.selection import Selection
from fastcm.findings.finding import Finding
from fastcm.outputs.charts.gallery import chart_note, charts_of
from fastcm.outputs.charts.timeline import timelines_of
from fastcm.outputs.explanations import facts, known
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.report import svg
from fastcm.outputs.report.markup import fill
from fastcm.outputs.report.slider import stops_of
from fastcm.outputs.tables import lead
from fastcm.outputs.tables.cell_table import PAGE, deltas, legend, values
from fastcm.outputs.tables.outline import outline
from fastcm.state.coverage import DEFAULT_THRESHOLD
from fastcm.text import printable, slice_name
from fastcm.version import VERSION

_MOST_CHECKS = 200


def page(outcome: Outcome) -> str:
    main, sections = outcome.main, outline(outcome, PAGE)
    charts, timelines = charts_of(outcome), [each for each in timelines_of(outcome) if any(each.lines)]
    usual = main.model.main_metrics if main.is_whole else main.task.main_metrics
    shown = () if outcome.kind == "leaderboard" else usual
    tiles = {name: values(main, name) + deltas(main, name) for name in shown if name in main.block}
    present = {*sections, *["Plots"] * bool(charts), *["History"] * bool(timelines)}
    return fill(
        "report.html",
        outcome=outcome,
        title=lead.title(outcome),
        scope=lead.scope(outcome),
        verdicts=lead.verdicts(outcome, _MOST_CHECKS),
        findings=lead.findings(outcome, _MOST_CHECKS),
        evidence=[_evidence(finding, present) for finding in outcome.findings.listed],
        warnings=lead.warnings(outcome),
        tiles=tiles,
        tile_legend=legend(main, tiles.values()),
        sections=sections,
        charts=charts,
        chart_note=chart_note(outcome),
        timelines=timelines,
        stops=stops_of(main) if outcome.kind == "result" else None,
        svg=svg,
        explained=_explained(main),
        rows={name: f"{rows.item():,}" for name, rows in main.rows().items()},
        about={printable(caption): printable(text) for caption, text in _about(outcome).items() if text},
        sources=list(map(printable, outcome.sources or dict.fromkeys(run.source for run in main.model.runs))),
        today=date.today(),
        version=VERSION,
    )


def _evidence(finding: Finding, present: set[str]) -> tuple[str, str]:
    """The section that shows it, and the slice to look for there. None shows a slice of `--search`."""
    if "rows" in finding:
        return "", ""
    if by := finding.get("by"):
        wanted = ["History" if "step" in finding else "Slices"]
    elif finding["kind"] in ("better", "drop"):
        wanted = ["Steps", "Ranking", "Changes"]
    else:
        wanted = [{"miscalibrated": "Bands", "confused_pair": "Confusion"}.get(finding["kind"], "Steps")]
    return next((name for name in (*wanted, "Plots") if name in present), "Summary"), printable(slice_name(by or {}))


def _explained(part: Selection) -> dict[str, dict[str, str]]:
    """Explain each metric of the result, of its classes and of its operating points."""
    holders = [part, part.classes()[0]] if part.has_classes else [part]
    names = [name for holder in holders for each in (holder, *holder.operating_points()) for name in each.block]
    return {
        name: facts(metric)
        for name in (*(part.model.options.metrics or names), *part.distances)
        if (metric := known(name))
    }


def _about(outcome: Outcome) -> dict[str, str]:
    if outcome.kind == "trend":
        return {}
    own = _settings(outcome.main.model)
    if not outcome.is_paired:
        return own
    baseline, *candidates = (part.model.name for part in outcome.models.values())
    named = {"baseline": baseline, "candidates" if candidates[1:] else "candidate": ", ".join(candidates)}
    return named | own | {"score": "", "pred": ""}


def _settings(model: Estimates) -> dict[str, str]:
    settings, runs = model.settings, model.runs
    options = dict.fromkeys(option for run in runs for option in run.options)
    found = {
        key: ", ".join(dict.fromkeys(text for run in runs for text in run.options.get(key, ()))) for key in options
    }
    if found.get("threshold") == DEFAULT_THRESHOLD:
        # The matrix names it.
        del found["threshold"]
    found["tags"] = ", ".join(map("=".join, model.options.tag))
    found["files"] = f"{files:,}" if (files := sum(len(run.files) for run in runs)) else ""
    found["runs merged"] = f"{len(runs):,}" if len(runs) > 1 else ""
    found["by"], found["group"] = "; ".join(map(",".join, model.slices.keys)), ",".join(settings.group or ())
    if settings.scored:
        found["scores"] = ", ".join(["logits" if settings.logits else "as given", *sorted(model.state.score_types)])
        found["bins"], found["pins"] = f"at most {settings.bins:,}", ", ".join(map(repr, settings.value_of("pin")))
        found["direction"] = "a lower score is more positive" if settings.negates else ""
    return found
