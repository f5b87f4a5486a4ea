"""Metrics in Prometheus's text format."""

import math
import re
from collections import Counter
from typing import Any

from fastcm.render.exports.samples import samples
from fastcm.render.tables.cells import Summary

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_VERDICTS = ("pass", "fail", "undecided")
_INFINITIES = {math.inf: "+Inf", -math.inf: "-Inf"}


def prometheus(summary: Summary) -> bytes:
    found, tags = list(samples(summary, summary.get("by", {}))), summary.get("tags", {})
    own = {"verdict", *(key for sample in found for key in sample.part)}
    keys = _label_names(dict.fromkeys(key for sample in found for key in sample.by), "by_", own)
    tag_names = _label_names(tags, "tag_", {*own, *keys.values()})
    tagged = {tag_names[key]: value for key, value in tags.items()}

    # By gauge and labels, since a series may appear only once, and two `--by` may cross the same keys.
    gauges: dict[str, dict[str, float]] = {}
    place, labels = None, ""
    for name, value, by, part in found:
        if place is None or place[0] is not by or place[1] is not part:
            place, labels = (by, part), _labels({keys[key]: held for key, held in by.items()} | part | tagged)
        gauges.setdefault(name, {})[labels] = value
    if verdicts := Counter(check["verdict"] for check in summary.get("checks", ())):
        gauges["checks"] = {_labels({"verdict": verdict} | tagged): verdicts[verdict] for verdict in _VERDICTS}

    lines = []
    for name, series in gauges.items():
        gauge = f"fastcm_{name.replace('.', '_')}"
        lines += [f"# HELP {gauge} {name}, by fastcm", f"# TYPE {gauge} gauge"]
        lines += [f"{gauge}{labels} {_INFINITIES.get(value, value)}" for labels, value in series.items()]
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")


def _label_names(keys: dict[str, Any], prefix: str, taken: set[str]) -> dict[str, str]:
    """A name has only letters, digits and underscores. One that is taken or reserved gets the prefix."""
    names: dict[str, str] = {}
    for key in keys:
        name = re.sub(r"\W", "_", key, flags=re.ASCII)
        while name in taken or name in names.values() or re.match(r"\d|__", name):
            name = prefix + name
        names[key] = name
    return names


def _labels(labels: dict[str, Any]) -> str:
    pairs = ",".join(f'{name}="{_text(value).translate(_ESCAPES)}"' for name, value in sorted(labels.items()))
    return f"{{{pairs}}}" if pairs else ""


def _text(value: Any) -> str:
    """To Prometheus an empty label is no label, which would make a slice the whole."""
    if value is None:
        return "(null)"
    return str(value).lower() if isinstance(value, bool) else f'"{value}"' if value in ("", "(null)") else str(value)
