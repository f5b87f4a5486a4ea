"""Metrics under flat names, which MLflow and Weights & Biases take as they are."""

import re
import zlib
from functools import lru_cache
from typing import Any

from fastcm.render.exports.samples import samples
from fastcm.render.tables.cells import Summary

_SIGNS = {">=": " ge ", "<=": " le ", ">": " gt ", "<": " lt ", "=": " "}
_RANGE = re.compile(r"\[(\S+), (\S+)\)")
# MLflow treats a name as a path, and refuses most punctuation, on Windows a colon too.
_REFUSED = re.compile(r"[^\w. -]|^\.(?=\.|$)")
_LONGEST = 250


def flat(summary: Summary) -> dict[str, float]:
    found: dict[str, float] = {}
    for name, value, by, part in samples(summary, {}):
        if name != "rows" and "across" not in part:
            steps = [part["model"]] if "model" in part else []
            steps += [step for pair in by.items() for step in pair]
            steps += [step for key in ("class", "rule") if key in part for step in (key, part[key])]
            path = "".join(f"{_step(step)}/" for step in steps)
            # Two names may be written alike, as a null and the text "null" are.
            while (key := _within_limit(path, name)) in found:
                path = f"{path[:-1]}_/"
            found[key] = value
    return found


def _within_limit(path: str, name: str) -> str:
    """A long path keeps its start, and a checksum of the whole."""
    if len(path + name) <= _LONGEST:
        return path + name
    end = f"_{zlib.crc32(path.encode(errors='replace')):08x}/{name}"
    return path[: _LONGEST - len(end)] + end


@lru_cache(typed=True)
def _step(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    text = _RANGE.sub(r"\1 to \2", str(value))
    text = re.sub("|".join(_SIGNS), lambda sign: _SIGNS[sign[0]][not sign.start() :], text)
    return _REFUSED.sub(lambda letter: f"_{ord(letter[0]):02X}", text) or "_"
