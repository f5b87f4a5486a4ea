"""The manual's `python` and `sh` blocks run, page by page, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DUMPS = ("preds.parquet", "preds/date=2026-12-23/part-0.parquet", "preds/date=2026-12-24/part-0.parquet")


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:python|sh)")], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    for seed, name in enumerate(DUMPS):
        assert python(ROOT / "scripts" / "synthetic_dump.py", tmp_path / name, 20_000, seed).returncode == 0
    script = f'set -e\nfastcm() {{ "{sys.executable}" -m fastcm "$@"; }}\n{blocks(page, "sh")}'
    for command in (["bash", "-c", script], [sys.executable, "-c", blocks(page, "python")]):
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ, timeout=300)
        assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
