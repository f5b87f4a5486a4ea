"""What a wheel holds is enough to run. scripts/test-install does the same in a new environment."""

import shutil
import zipfile
from pathlib import Path

import pytest

from support import command, python

ROOT = Path(__file__).parents[1]


def test_the_wheel_has_every_file_of_the_package(tmp_path):
    # The demo's folder has the same name as the package.
    pytest.importorskip("build.env")
    source = tmp_path / "source"
    shutil.copytree(ROOT / "fastcm", source / "fastcm", ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    assert built.returncode == 0, built.stdout + built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if name.startswith("fastcm/")}
        wheel.extractall(tmp_path / "site")
    assert "fastcm/py.typed" in shipped
    assert shipped == {str(path.relative_to(source)) for path in (source / "fastcm").rglob("*") if path.is_file()}
    assert "roc_auc" in command("metrics", cwd=tmp_path / "site").stdout
