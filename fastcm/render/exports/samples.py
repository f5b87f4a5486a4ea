"""Every defined number of a result or of a comparison, with what it describes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fastcm.render.tables.cells import Summary


class Sample(NamedTuple):
    # Such as `roc_auc`, `delta.roc_auc` or `rows`.
    name: str
    value: float
    # The slice's keys.
    by: dict[str, Any]
    # Those that apply of `model`, `class`, the operating point's `rule`, and the keys that a gap is `across`.
    part: dict[str, Any]


def samples(summary: Summary, by: dict[str, Any], **part: Any) -> Iterator[Sample]:
    found = {"rows": summary["rows"]["evaluated"]} if "rows" in summary and not part.keys() - {"model"} else {}
    found |= {"threshold": summary["threshold"]} if "rule" in part else {}
    found |= summary.get("metrics", {})
    found |= {f"delta.{name}": delta["value"] for name, delta in summary.get("delta", {}).items()}
    found |= {f"drift.{name}": summary["drift"][name] for name in ("psi", "ks") if "drift" in summary}
    for name, value in found.items():
        if value is not None:
            # The JSON has an infinity as text.
            yield Sample(name, float(value) if isinstance(value, str) else value, by, part)

    for entry in summary.get("disparities", ()):
        across = part | {"across": ",".join(entry["by"])}
        for kind in ("gap", "ratio"):
            yield from samples(
                {"metrics": {f"{kind}.{name}": held for name, held in entry[kind].items()}}, by, **across
            )
    for side in ("baseline", "candidate"):
        if side in summary:
            yield from samples(summary[side], by, **{"model": side} | part)
    for candidate in summary.get("candidates", ()):
        yield from samples(candidate, by, model=candidate["name"])
    for point in summary.get("operating_points", ()):
        yield from samples(point, by, **part, rule=point["rule"])
    for one in summary.get("classes", ()):
        yield from samples(one, by, **part, **{"class": one["class"]})
    for one in summary.get("slices", ()):
        yield from samples(one, one["by"], **part)
