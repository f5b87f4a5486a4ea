"""Metrics under flat names, which MLflow and Weights & Biases take as they are."""

import re
import zlib
from functools import lru_cache

from fastcm.outputs.outcome import Outcome
from fastcm.outputs.series import samples_of
from fastcm.text import as_range, as_word

_SIGNS = {">=": " ge ", "<=": " le ", ">": " gt ", "<": " lt ", "=": " "}
# MLflow treats a name as a path, and refuses most punctuation, on Windows a colon too.
_REFUSED = re.compile(r"[^\w. -]|^\.(?=\.|$)")
_LONGEST = 250


def flat(outcome: Outcome) -> dict[str, float]:
    found: dict[str, float] = {}
    for values, by, labels, _ in samples_of(outcome):
        steps: list[object] = [labels[key] for key in ("model", "step", "across") if key in labels]
        steps += [step for pair in by.items() for step in pair]
        steps += [step for key in ("class", "rule") if key in labels for step in (key, labels[key])]
        path = "".join(f"{_step(step)}/" for step in steps)
        # Two names may be written alike, as a null and the text "null" are.
        while any(_within_limit(path, name) in found for name in values):
            path = f"{path[:-1]}_/"
        found |= {_within_limit(path, name): value for name, value in values.items()}
    return found


def _within_limit(path: str, name: str) -> str:
    """A long path keeps its start, and a checksum of the whole."""
    if len(path + name) <= _LONGEST:
        return path + name
    end = f"_{zlib.crc32(path.encode(errors='replace')):08x}/{name}"
    return path[: _LONGEST - len(end)] + end


@lru_cache(typed=True)
def _step(value: object) -> str:
    text = as_range(as_word(value))
    text = re.sub("|".join(_SIGNS), lambda sign: _SIGNS[sign[0]][not sign.start() :], text)
    return _REFUSED.sub(lambda letter: f"_{ord(letter[0]):02X}", text) or "_"
