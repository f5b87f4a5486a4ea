"""setuptools' backend, which also compiles the kernels into a wheel. That takes Numba, but no C compiler or linker."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

_BUILD = "import sys; from fastcm.kernels.native.shipped import build; build(sys.argv[1])"


def get_requires_for_build_wheel(config_settings: dict | None = None) -> list[str]:
    """Asked for here, so that an editable install, which compiles nothing, does not wait for them."""
    needed = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    compilers = [each for each in needed if each.startswith(("numba", "numpy"))]
    return build_meta.get_requires_for_build_wheel(config_settings) + compilers


class BuildPackage(build_py):
    def run(self) -> None:
        # An earlier build may have left the code of other sources, or of another processor.
        shutil.rmtree(Path(self.build_lib, "fastcm", "kernels"), ignore_errors=True)
        super().run()
        if not self.editable_mode:
            unchecked = os.environ | {"NUMBA_BOUNDSCHECK": "0"}
            subprocess.run([sys.executable, "-c", _BUILD, self.build_lib], env=unchecked, check=True)


class PlatformWheel(bdist_wheel):
    """The machine code is for one platform, but for any version of Python."""

    def finalize_options(self) -> None:
        self.plat_name = self.plat_name or sysconfig.get_platform()
        super().finalize_options()
