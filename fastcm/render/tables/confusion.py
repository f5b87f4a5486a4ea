"""The confusion matrix, and its heaviest errors."""

from collections.abc import Sequence

from fastcm.render import formats
from fastcm.render.tables.cells import Cell, Summary, Table, count_cell
from fastcm.render.text import name_of, printable
from fastcm.render.view import Confused, View


def true_rows(part: Summary) -> float:
    return formats.as_float(part["metrics"]["tp"]) + formats.as_float(part["metrics"]["fn"])


def matrix_table(
    result: Summary, most: int, confused: Sequence[Confused] = (), title: str = "Confusion matrix"
) -> Table | None:
    """Show the whole matrix or, if it has more than `most` classes, the classes of the `confused` pairs."""
    matrix = result.get("confusion_matrix", {})
    if "counts" not in matrix:
        return None
    classes = matrix["classes"]
    shown, notes = list(range(len(classes))), []
    if len(classes) > most:
        places = {label: at for at, label in enumerate(classes)}
        shown = list(dict.fromkeys(places[label] for pair in confused for label in pair[:2]))[:most]
        notes = [f"The {len(shown)} classes of the most confused pairs, of {len(classes):,}."]
    if not shown:
        return None

    binary = "classes" not in result
    rows = []
    for truth in shown:
        counts = [formats.as_float(amount) for amount in matrix["counts"][truth]]
        total = sum(counts) or 1
        cells = [count_cell(counts[at])._replace(share=counts[at] / total) for at in shown]
        rows.append([Cell(("actual " if binary else "") + name_of(classes[truth])), *cells])
    header = [("predicted " if binary else "") + name_of(classes[at]) for at in shown]
    if binary and result.get("threshold") is not None:
        title += f" at threshold {formats.in_full(result['threshold'])}"
        title += f", picked by {printable(result['threshold_rule'])}" if "threshold_rule" in result else ""
    return Table(title, ["" if binary else "actual \\ predicted", *header], rows, notes, "matrix")


def confused_table(view: View, most: int) -> Table | None:
    if not view.confused:
        return None
    sizes = {part["class"]: true_rows(part) for part in view.summary["classes"]}
    rows = []
    for truth, predicted, weight, reverse in view.confused[:most]:
        share = weight / sizes[truth]
        names = Cell(name_of(truth)), Cell(name_of(predicted))
        rows.append([*names, count_cell(weight), Cell(formats.number(share), share), count_cell(reverse)])
    header = ["actual", "predicted", "count", "share of actual", "other way"]
    return Table("Most confused pairs", header, rows, [], "listing", (0, 1))
