"""The report: one HTML file that needs no network."""

from base64 import b64encode
from datetime import date
from typing import Any

import numpy as np

from fastcm.render import plots, slider
from fastcm.render.charts import Chart, legend_of
from fastcm.render.conclusion import conclusion
from fastcm.render.explanations import facts, known
from fastcm.render.markup import fill
from fastcm.render.model_charts import all_charts, chart_note
from fastcm.render.sparklines import slice_grid
from fastcm.render.tables import leaderboard, whole
from fastcm.render.tables.breakdowns import main_metrics
from fastcm.render.tables.cells import PAGE, Summary, delta_cell, legend, metric_cell
from fastcm.render.tables.confusion import matrix_table
from fastcm.render.tables.outline import outline
from fastcm.render.text import name_of, printable
from fastcm.render.view import View
from fastcm.version import VERSION

_MOST_CHECKS = 200
_MOST_SOURCES = 200


def page(view: View) -> str:
    summary = view.summary
    result = whole.main_result(summary)
    stops = slider.stops(view) if whole.has_labels(summary) else None
    tiles = [] if "candidates" in summary else main_metrics(result)
    main = {name: (metric_cell(result, name), delta_cell(summary, name)) for name in tiles}
    return fill(
        "report.html",
        **whole.heading(summary, _MOST_CHECKS),
        conclusion=conclusion(view),
        baseline_name=printable(view.baseline_name) or "the earlier state",
        today=date.today(),
        findings=leaderboard.findings(summary),
        by_group="groups" in result["metrics"],
        compared="candidate" in summary,
        binary=whole.has_binary_matrix(summary),
        main=main,
        main_legend=legend(summary, [list(cells) for cells in main.values()]),
        sections=outline(view, PAGE),
        figures=[_figure(chart, stops) for chart in all_charts(view)],
        grids=list(filter(None, map(slice_grid, view.timelines))),
        latest=name_of(summary["name"]) if "steps" in summary else None,
        overlay_note=chart_note(view),
        area=plots.AREA,
        slider=_slider(view, stops) if stops else None,
        explained=_explained(result),
        rows=result["rows"],
        about={printable(caption): printable(str(text)) for caption, text in view.about.items()},
        sources=[printable(source) for source in view.sources[:_MOST_SOURCES]],
        source_count=len(view.sources),
        version=VERSION,
    )


def _figure(chart: Chart, stops: slider.Stops | None) -> dict[str, Any]:
    picture = plots.picture(chart)
    # Where the slider's mark lies at each stop, in thousandths of the plotting area; -1 for nowhere.
    places = [picture.across(stops.values[name], at) for at, name in enumerate(chart.follows)] if stops else []
    marks = [np.nan_to_num(np.rint(1000 * along), nan=-1).astype(int).tolist() for along in places]
    return {"chart": chart, "svg": b64encode(picture.svg).decode(), "legend": legend_of(chart), "marks": marks}


def _slider(view: View, stops: slider.Stops) -> dict[str, Any]:
    return {
        "texts": stops.as_json(),
        "start": stops.start,
        "shortcuts": {printable(caption): place for caption, place in stops.shortcuts.items()},
        "matrix": matrix_table(view.summary, 2),
        "descending": view.negated,
        "note": slider.note(view, len(stops.values["threshold"])),
        "metrics": stops.metrics,
    }


def _explained(result: Summary) -> dict[str, dict[str, str]]:
    """Explain each metric of the result, of its classes and of its operating points."""
    holders = [result, *result.get("classes", ())[:1]]
    holders += [point for holder in holders for point in holder.get("operating_points", ())]
    names = dict.fromkeys(name for holder in holders for name in holder.get("metrics", ()))
    names |= dict.fromkeys(("drift.psi", "drift.ks") if "drift" in result else ())
    return {name: facts(metric) for name in whole.asked_of(result).metrics or names if (metric := known(name))}
