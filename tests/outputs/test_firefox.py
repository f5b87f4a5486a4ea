"""The reports in Firefox, on a phone and on paper."""

import os
import shutil
import socket
from pathlib import Path

import pytest

import sample_reports

FIND_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()
# Firefox cannot be told to show a page as on paper, so the rules for screen and print change places.
AS_ON_PAPER = """
for (const sheet of document.styleSheets) for (const {media} of sheet.cssRules)
    if (media) media.mediaText = media.mediaText === 'print' ? 'all' : 'not all';
dispatchEvent(new Event('beforeprint'));
"""
PHONE, PAPER = 390, 703

pytestmark = pytest.mark.xdist_group("firefox")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox") or shutil.which("firefox-esr")
    if os.environ.get("FASTCM_TEST_ALL") != "1":
        pytest.importorskip("marionette_driver")
        if not program:
            pytest.skip("firefox is not on PATH")
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("firefox") / "log"
    browser = Marionette("127.0.0.1", port, bin=program, app="fxdesktop", headless=True, gecko_log=str(log))
    browser.start_session()
    yield browser
    browser.cleanup()


@pytest.mark.parametrize("kind", ["binary", "multiclass", "comparison", "trend"])
def test_no_text_is_clipped_or_overlaps(firefox, kind, tmp_path):
    getattr(sample_reports, kind)().report(tmp_path / "report.html")
    for width in PHONE, PAPER:
        # A window cannot be as narrow as a phone, but a frame can.
        (page := tmp_path / f"{width}.html").write_text(f"<iframe src=report.html width={width} height=900></iframe>")
        firefox.navigate(page.as_uri())
        firefox.switch_to_frame(0)
        script = f"{AS_ON_PAPER * (width == PAPER)} const find = {FIND_FAULTS}; return [innerWidth, find(arguments[0])]"
        assert firefox.execute_script(script, [width == PAPER], sandbox=None) == [width, []]
