"""Metrics in Prometheus's text format."""

import re
from collections import Counter
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from fastcm.outputs.outcome import Outcome
from fastcm.outputs.series import samples_of
from fastcm.text import as_word


class _Gauges(Collector):
    def __init__(self) -> None:
        # By name and labels, since a series may appear only once, and two `--by` may cross the same keys.
        self._series: dict[str, dict[tuple[tuple[str, str], ...], float]] = {}

    def add(self, values: dict[str, float], labels: dict[str, object]) -> None:
        pairs = tuple(sorted((name, _text(value)) for name, value in labels.items()))
        for name, value in values.items():
            self._series.setdefault(name, {})[pairs] = value

    def collect(self) -> Iterable[Metric]:
        for name, series in self._series.items():
            gauge = Metric(f"fastcm_{name.replace('.', '_')}", f"{name}, by fastcm", "gauge")
            for labels, value in series.items():
                gauge.add_sample(gauge.name, dict(labels), value)
            yield gauge


def prometheus(outcome: Outcome) -> bytes:
    found, tags = list(samples_of(outcome)), dict(outcome.main.model.options.tag if outcome.kind != "trend" else ())
    own = {"verdict", *(key for samples in found for key in samples.labels)}
    keys = _label_names(dict.fromkeys(key for samples in found for key in samples.by), "by_", own)
    tag_names, gauges = _label_names(tags, "tag_", {*own, *keys.values()}), _Gauges()
    tagged: dict[str, object] = {tag_names[key]: value for key, value in tags.items()}
    for values, by, labels, rows in found:
        sliced = {keys[key]: held for key, held in by.items()}
        gauges.add(values if rows is None else {"rows": rows} | values, {**sliced, **labels, **tagged})
    verdicts = Counter(check["verdict"] for check in outcome.checks)
    for verdict in ("pass", "fail", "undecided") if verdicts else ():
        gauges.add({"checks": verdicts[verdict]}, {"verdict": verdict} | tagged)
    (registry := CollectorRegistry()).register(gauges)
    return generate_latest(registry)


def _label_names(keys: Iterable[str], prefix: str, taken: set[str]) -> dict[str, str]:
    """A name has only letters, digits and underscores. One that is taken or reserved gets the prefix."""
    names: dict[str, str] = {}
    for key in keys:
        name = re.sub(r"\W", "_", key, flags=re.ASCII)
        while name in taken or name in names.values() or re.match(r"\d|__", name):
            name = prefix + name
        names[key] = name
    return names


def _text(value: object) -> str:
    """To Prometheus an empty label is no label, which would make a slice the whole."""
    if value is None:
        return "(null)"
    text = f'"{value}"' if value in ("", "(null)") else as_word(value)
    return text.encode(errors="replace").decode()
