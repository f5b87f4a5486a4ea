"""Build a wheel of the working tree, with the packages that are installed here."""

import shutil
from pathlib import Path

from support import python

ROOT = Path(__file__).parents[1]


def copy_source(folder):
    """Any kernels in the tree's cache come along, which spares the build compiling them."""
    shutil.copytree(ROOT / "fastcm", folder / "fastcm", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "MANIFEST.in", "build_backend.py"):
        shutil.copy(ROOT / name, folder)
    return folder


def build(source, *options, **environment):
    """Without options, the wheel is built from the source distribution."""
    built = python("-m", "build", "--no-isolation", *options, source, env=environment, timeout=900)
    assert built.returncode == 0, built.stdout + built.stderr
    return next(source.glob("dist/*.whl"))
