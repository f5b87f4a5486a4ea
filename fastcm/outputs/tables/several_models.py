"""The tables of changes: between two models, among candidates, since an earlier state, and over a trend."""

from collections.abc import Sequence

import numpy as np

from fastcm import figures
from fastcm.estimates.selection import Selection
from fastcm.findings.summary import ranked
from fastcm.formulas.catalog import find
from fastcm.formulas.estimate import Estimate
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables.cell_table import (
    Cell,
    Column,
    Layout,
    Table,
    apart,
    cells_of,
    counts,
    names,
    p_values,
    reason_notes,
    table_of,
)
from fastcm.outputs.tables.one_model import shown_metrics
from fastcm.text import name_of, printable

_AT_POINTS = ("precision", "recall")


def change_table(part: Selection, layout: Layout, title: str) -> Table:
    """One row a metric."""
    assert part.changes is not None
    shown, [item] = shown_metrics(part, layout), part.items
    sides, notes = (
        part.sides() if part.changes.baseline else {"now": part},
        reason_notes({**part.block, **part.deltas}, shown, item),
    )
    extra = [] if part.changes.baseline or layout.detailed else list(part.distances)
    columns: list[Column] = [("metric", names([*shown, *extra]))]
    for caption, side in sides.items():
        block = {**side.block, **part.distances}
        cells = [
            cells_of(name, block[name], side.items, layout.detailed or len(sides) == 1)[0] for name in (*shown, *extra)
        ]
        columns += [(caption, cells)] if layout.detailed and len(sides) > 1 else apart(caption, cells, part)
    deltas = [part.deltas.get(name) for name in (*shown, *extra)]
    columns += apart(
        "change",
        [cells_of(name, own, part.items, signed=True)[0] for name, own in zip([*shown, *extra], deltas, strict=True)],
        part,
    )
    tests = [p_values(own, part.items) for own in deltas]
    columns.append((min((caption for caption, _ in tests), default=""), [cells[0] for _, cells in tests]))
    if part.changes.baseline:
        old, new = (figures.count(mass.item()) for mass in part.only_right().values())
        notes.append(f"Rows that only one model gets right: baseline {old}, candidate {new}.")
    return table_of(printable(title), columns, part, notes, "plain")


def changed_confusion_table(part: Selection, layout: Layout, of: str) -> Table:
    pairs = part.changed_confusions()[: None if layout.detailed else 5]
    columns: list[Column] = [(key, names(name_of(pair[key]) for pair in pairs)) for key in ("actual", "predicted")]
    old, new, change = (counts(np.array([pair[key] for pair in pairs])) for key in ("baseline", "candidate", "delta"))
    columns += [
        ("change", [cell._replace(text=figures.signed(cell.text)) for cell in change]),
        ("baseline", old),
        ("candidate", new),
    ]
    return table_of(f"Confusions that changed most{of}", columns, part)


def ranking_table(outcome: Outcome, layout: Layout) -> Table:
    """The best model first or, with `--sort`, the worst."""
    main, baseline = outcome.main, outcome.main.sides()["baseline"]
    models = ranked([baseline, *outcome.parts])[:: -1 if main.model.options.sort else 1]
    shown = dict.fromkeys(
        [main.model.headline or "", *main.model.main_metrics, *["log_loss"] * (not main.model.options.metrics)]
    )
    first, *others = [name for name in shown if name in main.block] or [""]
    marked = (name_of(part.name) + " (baseline)" * (part is baseline and part.name != "baseline") for part in models)
    columns: list[Column] = [("model", names(marked)), (first, _of_each(models, first, with_ci=False))]
    columns += apart(
        "change", [cells_of(first, part.deltas.get(first), part.items, signed=True)[0] for part in models], main
    )
    columns.append(("Holm's p", [p_values(part.deltas.get(first), part.items)[1][0] for part in models]))
    columns += [(name, _of_each(models, name, layout.detailed)) for name in others]
    notes = reason_notes(main.block, [first] if first else [], main.items[0])
    return table_of(f"Ranking by {first}", columns, main, notes)


def _of_each(models: Sequence[Selection], name: str, with_ci: bool) -> list[Cell]:
    return [cells_of(name, part.block.get(name), part.items, with_ci)[0] for part in models]


def tracks_of(part: Selection, detailed: bool) -> dict[str, Estimate]:
    """What to follow over time, in each subset."""
    model, chosen = part.model, part.model.options.metrics
    names = chosen or (model.headline or "", *model.main_metrics, *model.task.lesser_metrics * detailed)
    tracks = {name: model.overall[name] for name in names if name in model.overall}
    tracks |= {name: own for name, own in part.distances.items() if detailed or find(name).is_main}
    for rule in () if model.task.has_classes else model.options.at:
        tracks |= {f"{name}[{rule.name}]": own for name in chosen or _AT_POINTS if (own := model.at(rule).get(name))}
    for name, own in part.gaps.items() if chosen else ():
        for keys, value in zip(model.slices.keys, own.values, strict=True) if name in (chosen or ()) else ():
            of_whole = np.append(value, np.full(model.state.subsets - 1, np.nan))
            tracks[f"{name} across {printable(','.join(keys))}"] = Estimate(of_whole)
    return tracks


def step_table(outcome: Outcome, layout: Layout) -> Table:
    """The last steps, and those that a finding names."""
    named = {each.get("step") for each in outcome.findings.listed}
    last = len(outcome.parts) - 3 * layout.rows
    steps = [part for at, part in enumerate(outcome.parts) if at >= last or part.name in named]
    each = [tracks_of(part, layout.detailed) for part in steps]
    columns: list[Column] = [("step", names(name_of(part.name) for part in steps))]
    columns.append(("rows", counts([part.rows()["evaluated"].item() for part in steps])))
    for at, name in enumerate(dict.fromkeys(name for own in sorted(each, key=len, reverse=True) for name in own)):
        cells = [
            cells_of(name, own.get(name), part.items, layout.detailed or not at)[0]
            for own, part in zip(each, steps, strict=True)
        ]
        columns += [(name, cells)] if at else apart(name, cells, outcome.main)
        if not at:
            columns.append(
                ("change", [cells_of(name, part.deltas.get(name), part.items, False, True)[0] for part in steps])
            )
    notes = [f"{len(steps):,} of {len(outcome.parts):,} steps."] * (len(steps) < len(outcome.parts))
    return table_of("Steps", columns, outcome.main, notes)
