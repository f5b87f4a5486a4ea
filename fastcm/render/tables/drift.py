"""The drift of the scores since a baseline."""

import heapq

from fastcm.render import formats
from fastcm.render.tables.cells import Cell, Layout, Summary, Table, count_cell, estimate_cell, legend, reason_notes
from fastcm.render.text import printable, slice_name

_ON_SCREEN = 5


def drift_cell(result: Summary, name: str) -> Cell:
    if "drift" not in result:
        return Cell("")
    drift = result["drift"]
    return estimate_cell(formats.number(drift[name]), drift[name], drift["bounds"].get(name), None)


def most_drifted(summary: Summary, most: int) -> list[Summary]:
    """The slices that drifted most surely: noise alone gives a small one a high psi."""
    measured = [part for part in summary.get("slices", ()) if part["drift"]["psi"] is not None]
    return heapq.nlargest(most, measured, key=lambda part: part["drift"]["psi"] - 30 / part["rows"]["evaluated"])


def drift_table(summary: Summary, layout: Layout) -> Table:
    slices = most_drifted(summary, layout.rows if layout.detailed else _ON_SCREEN)
    named = [("all", summary), *((printable(slice_name(part["by"])), part) for part in slices)]
    rows = [
        [Cell(name), count_cell(part["rows"]["evaluated"]), drift_cell(part, "psi"), drift_cell(part, "ks")]
        for name, part in named
    ]
    notes = legend(summary, rows) + reason_notes("Undefined", summary["drift"]["undefined"], ("psi", "ks"))
    if 0 < len(slices) < len(summary["slices"] if slices else ()):
        notes.append(f"The {len(slices):,} of {len(summary['slices']):,} slices that drifted most, for their size.")
    return Table("Drift of the scores", ["slice", "rows", "psi", "ks"], rows, notes, "listing")
