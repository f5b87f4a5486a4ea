import shutil
import subprocess
import sys

import pytest

from harness import MILLION, Contest, sized, write_dump
from layouts import COLUMNS, write_layout
from wheels import build, copy_source


@pytest.fixture
def contest(benchmark):
    return Contest(benchmark)


@pytest.fixture
def scratch(tmp_path):
    """A folder that is emptied at once, since the files are large."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="session")
def dump(tmp_path_factory):
    """dump(millions) gives the path and the rows of a shared Parquet file of `harness.predictions`."""
    folder = tmp_path_factory.mktemp("dumps")

    def written(millions):
        path, rows = folder / f"{millions}M.parquet", sized(millions * MILLION)
        return path if path.exists() else write_dump(path, rows), rows

    yield written
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def layout(tmp_path_factory):
    """layout(name, columns, millions) gives the path and the rows of a shared folder with at least those columns."""
    root, folders = tmp_path_factory.mktemp("layouts"), {}

    def written(name, columns=COLUMNS, millions=20):
        rows = sized(int(millions * MILLION))
        for folder, (known_name, known_rows, known_columns) in folders.items():
            if (known_name, known_rows) == (name, rows) and set(columns) <= set(known_columns):
                return folder, rows
        folder = root / f"{name}-{len(folders)}"
        write_layout(name, folder, rows, columns)
        folders[folder] = name, rows, columns
        return folder, rows

    yield written
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder into which a wheel is installed."""
    folder = tmp_path_factory.mktemp("install")
    wheel = build(copy_source(folder), "--wheel")
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", folder / "site", wheel]
    subprocess.run(install, capture_output=True, check=True)
    return folder / "site"


def pytest_collection_modifyitems(items):
    """The headline comes first."""
    items.sort(key=lambda item: item.path.name != "test_layouts.py")


def pytest_terminal_summary(terminalreporter, config):
    for run in config._benchmarksession.benchmarks:
        for figure in run.extra_info.get("figures", []):
            targets = [f"({side} {figure[side]:g})" for side in ("at_least", "at_most") if figure[side] is not None]
            terminalreporter.line(f"{run.name}: {figure['what']} {figure['value']:.4g} {' '.join(targets)}")
