"""What a wheel holds is enough to run. scripts/test-install does the same in a new environment, with every kernel."""

import json
import os
import shutil
import sysconfig
import zipfile

import pytest

from support import python
from wheels import build, copy_source

pytestmark = pytest.mark.xdist_group("wheel")

# It takes three quick kernels.
CALL = """
import json, sys, numpy
from fastcm import metrics
from fastcm.kernels.native import targets
{}
area = metrics.roc_auc_score(numpy.array([0, 1, 0, 1]), numpy.array([0.1, 0.8, 0.4, 0.35]))
print(json.dumps([area, "numba" in sys.modules]))
"""
NEEDED = ("label_codes.narrow_labels ('i8", "exact_ranks.split_by_label ('f8", "exact_ranks.sum_placements ('f8")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # The demo's folder has the same name as the package.
    pytest.importorskip("build.env")
    source = copy_source(tmp_path_factory.mktemp("source"))
    listed = source / "fastcm/kernels/native/shipped.txt"
    listed.write_text("".join(line for line in listed.read_text().splitlines(True) if line.startswith(NEEDED)))
    # With no compiler or linker to be found, and with settings that must not reach the wheel's code.
    return build(source, PATH="", NUMBA_CACHE_DIR=str(source / "cache"), NUMBA_BOUNDSCHECK="1", NUMBA_DISABLE_JIT="1")


@pytest.fixture
def site(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    return tmp_path / "site"


def run(site, *arguments, **environment):
    settings = {"NUMBA_CACHE_DIR": str(site.parent / "cache"), "NUMBA_BOUNDSCHECK": "0", "PATH": ""}
    done = python(*arguments, cwd=site, env=settings | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def compiles(site, first="", **environment):
    area, imported_numba = json.loads(run(site, "-c", CALL.format(first), **environment))
    assert area == 0.75
    return imported_numba


def test_the_wheel_has_every_file_of_the_package_and_the_kernels(wheel):
    source = wheel.parents[1]
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if name.startswith("fastcm/")}
    files = [path for path in (source / "fastcm").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    compiled = {name for name in shipped if name.endswith(".nbc")}
    assert "fastcm/py.typed" in shipped
    assert shipped - compiled == {str(path.relative_to(source)) for path in files}
    assert len(compiled) == len(NEEDED)
    assert wheel.stem.endswith("-py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_"))


def test_the_first_run_compiles_nothing_and_needs_nowhere_to_write(site):
    # A file where each cache folder would go stops root too.
    (site / "fastcm/kernels/__pycache__").touch()
    assert not compiles(site, NUMBA_CACHE_DIR="", HOME=os.devnull, XDG_CACHE_HOME=os.devnull)
    assert not compiles(site, NUMBA_DISABLE_JIT="1")
    assert "roc_auc" in run(site, "-m", "fastcm", "metrics")
    assert "All 3 kernels are ready; 0 had" in run(site, "-m", "fastcm", "compile")


@pytest.mark.parametrize(
    ("first", "environment"),
    [("targets.level = lambda: 'another'", {}), ("", {"NUMBA_BOUNDSCHECK": "1"})],
    ids=["another level of processor", "bounds checks"],
)
def test_code_that_was_made_for_other_terms_is_not_run(site, first, environment):
    assert [compiles(site, first, **environment) for _ in range(2)] == [True, False]


def test_compile_makes_up_for_what_the_install_lacks(site):
    damaged, missing, _ = sorted(site.rglob("*.nbc"))
    damaged.write_bytes(damaged.read_bytes()[:-1])
    missing.unlink()
    refused = python("-m", "fastcm", "compile", cwd=site, env={"NUMBA_CACHE_DIR": os.devnull})
    assert (refused.returncode, "Set NUMBA_CACHE_DIR" in refused.stderr) == (2, True)
    assert "All 3 kernels are ready; 2 had" in run(site, "-m", "fastcm", "compile")
    # As when an image is built on one machine and run on another of its level.
    assert not compiles(site, "targets.host = lambda: 'another'")
