"""A result in a notebook."""

from fastcm.render.markup import fill
from fastcm.render.tables import leaderboard, whole
from fastcm.render.tables.cells import SCREEN
from fastcm.render.tables.outline import outline
from fastcm.render.view import View


def as_html(view: View) -> str:
    return fill(
        "notebook.html",
        **whole.heading(view.summary, SCREEN.rows),
        findings=leaderboard.findings(view.summary),
        sections=outline(view, SCREEN),
    )
