import pytest

from fastcm.sources import text
from sources.reading import saved


@pytest.fixture(params=["one block", "small blocks"])
def file(request, tmp_path, monkeypatch):
    if request.param == "small blocks":
        monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    return lambda content: saved(tmp_path / "input.txt", content)
