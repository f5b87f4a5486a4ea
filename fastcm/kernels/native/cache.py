"""Machine code on disk: a file for each kernel, signature and target, in the package or in the user's cache.

A file is led by a checksum of its content and of the sources. One that is stale, damaged or half written counts as
absent, so no lock is needed.
"""

import contextlib
import hashlib
import os
import pickle
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fastcm.kernels.native.signatures import Signature
from fastcm.kernels.native.targets import PLATFORM
from fastcm.version import VERSION

# Object files: the kernel's, and its entry's.
Code = tuple[bytes, ...]

_HERE = Path(__file__).parent
ROOT = _HERE.parents[2]
SHIPPED = _HERE / "compiled"
BOUNDS_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")

# These decide how any kernel is compiled and called.
_POLICY = _HERE.parent / "jit.py"
_COMPILER = [_POLICY, *sorted(_HERE.glob("*.py"))]
_IMPORT = re.compile(rb"\nfrom (fastcm[\w.]*) import")


class Key(NamedTuple):
    kernel: str
    signature: Signature
    target: str
    sources: bytes

    @property
    def file_name(self) -> str:
        """Without the sources, so that new code takes the place of stale code."""
        variant = repr((self.signature, self.target, PLATFORM, BOUNDS_CHECKED))
        return f"{self.kernel}.{hashlib.sha256(variant.encode()).hexdigest()[:32]}.nbc"

    def checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self.sources + self.file_name.encode() + content).digest()


@cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's hash, and the package's modules from which it imports names."""
    text = path.read_bytes()
    modules = [ROOT.joinpath(*name.decode().split(".")) for name in _IMPORT.findall(b"\n" + text)]
    files = [module / "__init__.py" if module.is_dir() else module.with_suffix(".py") for module in modules]
    return hashlib.sha256(text).digest(), files


@cache
def hash_of_sources(file: str) -> bytes:
    """Hash a file of kernels, those that its helpers and constants come from at any remove, and the compiler's."""
    files = [Path(file)]
    for each in files:
        files += [other for other in dict.fromkeys(_source(each)[1]) if other not in (*files, _POLICY)]
    return hashlib.sha256(b"".join(_source(each)[0] for each in files + _COMPILER)).digest()


def user_folders() -> list[Path]:
    """Where code that was not shipped is kept: in the first of these that can be written."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    usual = _HERE.parent / "__pycache__", os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    # A user with no home is left with the ~.
    folders = [chosen] if chosen else [folder for folder in usual if os.path.isabs(folder)]
    return [Path(folder, f"fastcm-{VERSION}") for folder in folders]


def is_empty() -> bool:
    return not any(os.path.isdir(folder) for folder in user_folders())


def read(key: Key, folders: Iterable[Path] = ()) -> Code | None:
    for folder in folders or (SHIPPED, *user_folders()):
        with contextlib.suppress(OSError), (folder / key.file_name).open("rb") as file:
            checksum, content = file.read(32), file.read()
            if checksum == key.checksum(content):
                return pickle.loads(content)
    return None


def write(key: Key, code: Code, folders: Iterable[Path]) -> bool:
    """Return whether one of the folders took it."""
    content = pickle.dumps(code, protocol=5)
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / key.file_name).unlink(missing_ok=True)
            (folder / key.file_name).write_bytes(key.checksum(content) + content)
            return True
    return False
