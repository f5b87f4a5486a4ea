"""The `.fcm` file: a ZIP archive of one JSON document and NumPy arrays. docs/state-format.md describes it."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict
from typing import IO, Any, NamedTuple

import numpy as np

from fastcm import storage, version
from fastcm.errors import InputError
from fastcm.spec.keys import parse_key
from fastcm.spec.questions import Questions, questions
from fastcm.spec.settings import Settings
from fastcm.state import exact
from fastcm.state.coverage import Run
from fastcm.state.histograms import Histograms
from fastcm.state.pairs import Pairs
from fastcm.state.state import State, empty_sums

FORMAT, VERSION = "fastcm state", 1
_DOCUMENT = "state.json"
# What a ZIP archive, JSON or NumPy raises on bytes that are not as they were written.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError, OSError)


class Saved(NamedTuple):
    state: State
    runs: tuple[Run, ...]
    asked: Questions


def load(path: Any, filesystem: Any = None) -> Saved:
    name, content = storage.redacted(str(path)), storage.read_bytes(path, filesystem)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] != FORMAT:
                raise ValueError("another format")
            if document["version"] <= VERSION:
                arrays = {
                    member: np.lib.format.read_array(io.BytesIO(archive.read(f"{member}.npy")), allow_pickle=False)
                    for member in document["arrays"]
                }
                return _decoded(document, arrays)
    except _DAMAGE as error:
        raise InputError(
            f"{name} is damaged, or is not a state that --save wrote ({error}). For data, use `fastcm eval`."
        ) from None
    raise InputError(
        f"{name} has format version {document['version']}, newer than this fastcm reads ({VERSION}). Upgrade fastcm."
    )


def write(saved: Saved, file: IO[bytes]) -> None:
    state, asked = saved.state.unjoined or saved.state, saved.asked
    arrays = {f"sums/{name}": sums for name, sums in state.sums.items()}
    arrays |= {f"exact/{name}": values for name, values in state.exact.items()}
    for name, part in (("pairs", state.pairs), ("histograms", state.histograms)):
        arrays |= {f"{name}/{field}": values for field, values in (vars(part) if part else {}).items()}
    # Floats go as text, since JSON has no infinity.
    settings = vars(state.settings) | {
        "by": [[key.name for key in keys] for keys in state.settings.by],
        "threshold": _text(state.settings.threshold),
        "pins": [_text(pin) for pin in state.settings.pins],
    }
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": version.VERSION,
        "settings": settings,
        "labels": state.labels,
        "slices": state.slices,
        "filtered": state.filtered,
        "score_types": sorted(state.score_types),
        "text_keys": sorted(state.text_keys),
        "notes": sorted(state.notes),
        "runs": [asdict(run) for run in saved.runs],
        "questions": {
            "at": [rule.text for rule in asked.at],
            "beta": _text(asked.beta),
            "max_fpr": _text(asked.max_fpr),
            "ci": asked.ci,
            "confidence": _text(asked.confidence),
        },
        "arrays": list(arrays),
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_DOCUMENT, json.dumps(document))
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)


def _text(number: float | None) -> str | None:
    return None if number is None else repr(number)


def _decoded(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> Saved:
    def under(folder: str) -> dict[str, np.ndarray]:
        return {name.partition("/")[2]: values for name, values in arrays.items() if name.startswith(f"{folder}/")}

    stored = document["settings"]
    settings = Settings(
        **stored
        | {
            "by": tuple(tuple(map(parse_key, names)) for names in stored["by"]),
            "threshold": None if stored["threshold"] is None else float(stored["threshold"]),
            "pins": tuple(map(float, stored["pins"])),
            "top_k": tuple(stored["top_k"]),
            "classes": None if stored["classes"] is None else tuple(stored["classes"]),
        }
    )
    state = State(
        settings=settings,
        labels=tuple(document["labels"]),
        slices=tuple((grouping, tuple(values)) for grouping, values in document["slices"]),
        sums=under("sums"),
        pairs=Pairs(**under("pairs")) if settings.counts_pairs else None,
        histograms=Histograms(**under("histograms")) if settings.scored else None,
        filtered=document["filtered"],
        score_types=frozenset(document["score_types"]),
        text_keys=frozenset(document["text_keys"]),
        notes=frozenset((code, message) for code, message in document["notes"]),
        exact=under("exact"),
    )
    _check_shapes(state)
    runs = tuple(Run(**run | {"files": tuple(map(tuple, run["files"]))}) for run in document["runs"])
    return Saved(state, runs, questions(**document["questions"]))


def _check_shapes(state: State) -> None:
    expected = {name: (state.groups, *sums.shape[1:]) for name, sums in empty_sums(state.settings, 0).items()}
    fits = expected == {name: sums.shape for name, sums in state.sums.items()}
    if found := state.histograms:
        units = state.groups * state.settings.width
        fits &= found.bins.shape == (6 if state.settings.weighted else 4, found.offsets[-1])
        fits &= found.shifts.shape == (units,) and found.offsets.shape == (units + 1,)
        fits &= found.offsets[0] == 0 and bool((np.diff(found.offsets) >= 0).all())
    fits &= exact.fits(state.exact, state.groups * state.settings.width if state.histograms else -1)
    if pairs := state.pairs:
        limits = np.array([[state.groups], [len(state.labels)], [len(state.labels)]])
        fits &= pairs.mass.shape == (2, pairs.index.shape[1]) and bool(
            ((pairs.index >= 0) & (pairs.index < limits)).all()
        )
    if not fits:
        raise ValueError("its arrays do not fit its settings")
