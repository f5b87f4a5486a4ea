"""A result in a notebook."""

from fastcm.outputs.outcome import Outcome
from fastcm.outputs.report.markup import fill
from fastcm.outputs.tables import lead
from fastcm.outputs.tables.cell_table import SCREEN
from fastcm.outputs.tables.outline import outline


def as_html(outcome: Outcome) -> str:
    lines = lead.verdicts(outcome, SCREEN.rows) + lead.findings(outcome, SCREEN.rows)
    heading = {"title": lead.title(outcome), "scope": lead.scope(outcome), "warnings": lead.warnings(outcome)}
    return fill("notebook.html", **heading, lines=lines, sections=outline(outcome, SCREEN))
