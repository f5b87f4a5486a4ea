"""The list of shipped signatures is what ordinary calls need."""

from pathlib import Path
from pkgutil import resolve_name, walk_packages

from fastcm import kernels
from fastcm.kernels.native import shipped
from fastcm.kernels.native.kernel import Kernel
from support import python


def test_ordinary_calls_need_just_the_shipped_signatures():
    run = python(Path(__file__).with_name("ordinary_calls.py"), timeout=900)
    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines() == shipped.LIST.read_text().splitlines(), "Run scripts/list-kernels."


def test_every_kernel_is_shipped():
    modules = [resolve_name(found.name) for found in walk_packages(kernels.__path__, "fastcm.kernels.")]
    every = {value.name for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    assert every == {kernel.name for kernel, _ in shipped.listed()}, "Add a call to ordinary_calls.py."
