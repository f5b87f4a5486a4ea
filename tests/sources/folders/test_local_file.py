import os

import pytest

from fastcm.sources.folders import local_file


@pytest.mark.parametrize("version", sorted({18, local_file.PYARROW}))
def test_the_descriptor_outlives_the_name_and_closes_with_the_file(version, tmp_path, monkeypatch):
    monkeypatch.setattr(local_file, "PYARROW", version)
    (path := tmp_path / "a").write_bytes(b"content")
    with local_file.open_local(str(path)) as file:
        path.unlink()
        descriptor = file.fileno()
        assert os.pread(descriptor, 4, 3) == b"tent" and file.read() == b"content"
    with pytest.raises(OSError):
        os.fstat(descriptor)
