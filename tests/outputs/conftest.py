import os
import shutil

import numpy as np
import pytest

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def binary():
    """More distinct float32 scores than there are bins, a weaker model, and two keys to slice by."""
    rng = np.random.default_rng(0)
    rows = 100_000
    label = (rng.random(rows) < 0.1).astype(np.int8)
    logit = (1.5 * rng.standard_normal(rows) + 2.25 * label - 3.3).astype(np.float32)
    country = rng.choice(["DE", "FR", "US"], rows)
    logit[country == "FR"] += 2 * rng.standard_normal(np.count_nonzero(country == "FR")).astype(np.float32)
    weaker = logit + rng.standard_normal(rows, np.float32)
    return {
        "label": label,
        "score": 1 / (1 + np.exp(-logit)),
        "weaker": 1 / (1 + np.exp(-weaker)),
        "logit": logit,
        "country": country,
        "shop": rng.integers(0, 1200, rows),
    }


@pytest.fixture(scope="session")
def class_scores():
    def make(classes, rows=3000):
        rng = np.random.default_rng(classes)
        label = rng.integers(0, classes, rows)
        odds = np.exp(rng.standard_normal((rows, classes)) + 2 * (label[:, None] == np.arange(classes)))
        return {"label": label, "score": odds / odds.sum(axis=1, keepdims=True)}

    return make


@pytest.fixture(scope="module")
def page():
    chromium = shutil.which("chromium")
    if os.environ.get("FASTCM_TEST_ALL") != "1":
        pytest.importorskip("playwright")
        if not chromium:
            pytest.skip("chromium is not on PATH")
    assert chromium, "FASTCM_TEST_ALL=1 needs chromium on PATH"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield launched.new_page()
        launched.close()


@pytest.fixture
def open_report(page, tmp_path):
    """Open a result's report. The test fails if the page asks the network for anything, or logs anything."""
    faults = []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)

    def open_one(result):
        path = tmp_path / "report.html"
        result.report(path)
        page.goto(path.as_uri())
        return page

    yield open_one
    assert faults == []
