"""The verdict, the findings and the main tables as Markdown, for a pull request or a chat."""

import re
from collections.abc import Iterable

from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables import lead
from fastcm.outputs.tables.cell_table import SCREEN, Table
from fastcm.outputs.tables.outline import outline

# What could start markup, a link, a formula, a mention or an emoji. An underscore within a word is plain.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)](?= )|:(?=\S)|(?<=www)\.")


def markdown(outcome: Outcome) -> str:
    blocks = [f"## {_text(lead.title(outcome))}: {_text(lead.scope(outcome))}"]
    verdicts = [f"**{word}** {_text(message)}" for word, _, message in lead.verdicts(outcome, SCREEN.rows)]
    blocks += [*verdicts[:1], _list(verdicts[1:])]
    if findings := [_text(line.message) for line in lead.findings(outcome, SCREEN.rows)]:
        blocks += ["### Findings", _list(findings)] if outcome.findings.listed else findings
    blocks += [f"> **Warning:** {_text(message)}" for message in lead.warnings(outcome)]
    for table in (table for tables in outline(outcome, SCREEN).values() for table in tables):
        blocks += [f"### {_text(table.title)}", _table(table), " ".join(map(_text, table.notes))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: str) -> str:
    # A word joiner after the @ keeps a name from calling on someone.
    return _MARKUP.sub(r"\\\g<0>", text).replace("@", "@&#8288;")


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _table(table: Table) -> str:
    rows = [list(map(_text, table.header)), [":--" if at in table.named else "--:" for at in range(len(table.header))]]
    for row in table.rows:
        texts = (f"{cell.text} {cell.interval or cell.margin}".strip() for cell in row)
        rows.append([_text(text) if at in table.named else text for at, text in enumerate(texts)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
