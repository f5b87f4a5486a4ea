"""The tables of changes: between two models, among candidates, since an earlier state, and over a trend."""

import numpy as np

from fastcm import figures
from fastcm.estimates.selection import Selection
from fastcm.findings.summary import ranked
from fastcm.formulas.catalog import find
from fastcm.formulas.estimate import Estimate
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.tables import cell_table as cells
from fastcm.outputs.tables.cell_table import Columns, Layout, Table
from fastcm.outputs.tables.one_model import shown_metrics
from fastcm.text import name_of, printable

_AT_POINTS = ("precision", "recall")


def change_table(part: Selection, layout: Layout, title: str) -> Table:
    """One row a metric."""
    assert part.changes is not None
    shown, columns = shown_metrics(part, layout), Columns(part)
    notes = cells.reason_notes({**part.block, **part.deltas}, shown, part.items.item())
    shown += [] if layout.detailed else part.distances
    columns.add_names("metric", shown)
    if part.changes.baseline:
        for caption, side in part.sides().items():
            columns.add(caption, [cells.values(side, name, with_ci=layout.detailed)[0] for name in shown])
        old, new = (figures.count(mass.item()) for mass in part.only_right().values())
        notes.append(f"Rows that only one model gets right: baseline {old}, candidate {new}.")
    else:
        columns.add("now", [cells.values(part, name)[0] for name in shown], apart=True)
    columns.add("change", [cells.deltas(part, name)[0] for name in shown], apart=True)
    columns.add(cells.p_title(part), [cells.p_values(part, name)[0] for name in shown])
    return columns.table(printable(title), notes, "plain")


def changed_confusion_table(part: Selection, layout: Layout, of: str) -> Table:
    pairs, columns = part.changed_confusions()[: None if layout.detailed else 5], Columns(part)
    for key in ("actual", "predicted"):
        columns.add_names(key, (name_of(pair[key]) for pair in pairs))
    old, new, change = (np.array([pair[key] for pair in pairs]) for key in ("baseline", "candidate", "delta"))
    columns.add("change", cells.signed(cells.counts(change)))
    columns.add("baseline", cells.counts(old))
    columns.add("candidate", cells.counts(new))
    return columns.table(f"Confusions that changed most{of}")


def ranking_table(outcome: Outcome, layout: Layout) -> Table:
    """The best model first or, with `--sort`, the worst."""
    main, baseline, columns = outcome.main, outcome.main.sides()["baseline"], Columns(outcome.main)
    models = ranked([baseline, *outcome.parts])[:: -1 if main.model.options.sort else 1]
    usual = [main.model.headline or "", *main.model.main_metrics, *["log_loss"] * (not main.model.options.metrics)]
    first, *others = [name for name in dict.fromkeys(usual) if name in main.block] or [""]
    marked = (name_of(part.name) + " (baseline)" * (part is baseline and part.name != "baseline") for part in models)
    columns.add_names("model", marked)
    columns.add(first, [cells.values(part, first, with_ci=False)[0] for part in models])
    columns.add("change", [cells.deltas(part, first)[0] for part in models], apart=True)
    columns.add("Holm's p", [cells.p_values(part, first)[0] for part in models])
    for name in others:
        columns.add(name, [cells.values(part, name, with_ci=layout.detailed)[0] for part in models])
    return columns.table(f"Ranking by {first}", cells.reason_notes(main.block, filter(None, [first]), main.items[0]))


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
    each, columns = [tracks_of(part, layout.detailed) for part in steps], Columns(outcome.main)
    columns.add_names("step", (name_of(part.name) for part in steps))
    columns.add("rows", cells.counts([part.rows()["evaluated"].item() for part in steps]))
    for at, name in enumerate(dict.fromkeys(name for own in sorted(each, key=len, reverse=True) for name in own)):
        tracks, with_ci = zip(each, steps, strict=True), layout.detailed or not at
        found = [cells.of_estimate(name, own.get(name), part.items, with_ci)[0] for own, part in tracks]
        columns.add(name, found, apart=not at)
        if not at:
            columns.add("change", [cells.deltas(part, name, with_ci=False)[0] for part in steps])
    notes = [f"{len(steps):,} of {len(outcome.parts):,} steps."] * (len(steps) < len(outcome.parts))
    return columns.table("Steps", notes)
