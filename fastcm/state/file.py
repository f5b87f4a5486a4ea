"""The `.fcm` file: a ZIP archive of one JSON document and NumPy arrays. docs/state-format.md describes it."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict
from typing import IO, Any, NamedTuple

import numpy as np

from fastcm import version
from fastcm.errors import InputError
from fastcm.options.settings import Settings
from fastcm.options.table import REPORT, Options, parse_options
from fastcm.state.coverage import Run
from fastcm.state.migrations import VERSION, Arrays, Document, migrated
from fastcm.state.state import State
from fastcm.statistics import STATISTICS
from fastcm.statistics.contract import require

_FORMAT, _DOCUMENT = "fastcm state", "state.json"
# What a ZIP archive, JSON or NumPy raises on bytes that are not as they were written.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError, OSError)


class Saved(NamedTuple):
    state: State
    runs: tuple[Run, ...]
    # Only those that shape the report are kept.
    options: Options


def read(content: bytes, name: str) -> Saved:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] != _FORMAT:
                raise ValueError("another format")
            if document["version"] <= VERSION:
                arrays = {
                    member: np.lib.format.read_array(io.BytesIO(archive.read(f"{member}.npy")), allow_pickle=False)
                    for member in document["arrays"]
                }
                return decoded(document, arrays)
    except _DAMAGE as error:
        raise InputError(
            f"{name} is damaged, or is not a state that --save wrote ({error}). For data, use `fastcm eval`."
        ) from None
    raise InputError(
        f"{name} has format version {document['version']}, newer than this fastcm reads ({VERSION}). Upgrade fastcm."
    )


def write(saved: Saved, file: IO[bytes], compression: int = zipfile.ZIP_DEFLATED) -> None:
    state = saved.state.unjoined or saved.state
    arrays = {f"{name}/{field}": array for name, part in state.parts.items() for field, array in part.items()}
    arrays["rows"] = state.rows
    document = {
        "format": _FORMAT,
        "version": VERSION,
        "written_by": version.VERSION,
        "settings": state.settings.written(),
        "labels": state.labels,
        "slices": state.slices,
        "filtered": state.filtered,
        "score_types": sorted(state.score_types),
        "text_keys": sorted(state.text_keys),
        "notes": sorted(state.notes),
        "runs": [asdict(run) for run in saved.runs],
        "options": saved.options.written(REPORT),
        "arrays": list(arrays),
    }
    with zipfile.ZipFile(file, "w", compression, compresslevel=1) as archive:
        archive.writestr(_DOCUMENT, json.dumps(document))
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)


def as_bytes(saved: Saved) -> bytes:
    """For a pickle, which is not worth the time that compressing takes."""
    write(saved, file := io.BytesIO(), zipfile.ZIP_STORED)
    return file.getvalue()


def from_pickle(pickled: bytes | Saved) -> Saved:
    return read(pickled, "The pickled state") if isinstance(pickled, bytes) else pickled


def decoded(document: Document, arrays: Arrays) -> Saved:
    """Read the content of a file of any version."""
    document, arrays = migrated(document, arrays)
    parts: dict[str, Any] = {}
    state = State(
        settings=Settings.read(document["settings"]),
        labels=tuple(document["labels"]),
        slices=tuple((grouping, tuple(values)) for grouping, values in document["slices"]),
        rows=arrays.pop("rows"),
        parts=parts,
        filtered=document["filtered"],
        score_types=frozenset(document["score_types"]),
        text_keys=frozenset(document["text_keys"]),
        notes=frozenset((code, message) for code, message in document["notes"]),
    )
    for member, array in arrays.items():
        name, field = member.split("/")
        parts.setdefault(name, {})[field] = array
    require(state.rows.shape == (state.subsets, 2))
    require(
        not parts
        or all(name in parts for name, each in STATISTICS.items() if each.is_required and each.enabled(state.settings))
    )
    parts |= {name: STATISTICS[name].validate(part, state.axes) for name, part in parts.items()}
    runs = tuple(map(Run.read, document["runs"]))
    return Saved(state, runs, parse_options(document["options"]))
