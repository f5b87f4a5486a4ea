"""A local file that pyarrow reads without the GIL, and that has a descriptor in every pyarrow."""

import pyarrow as pa

PYARROW = int(pa.__version__.partition(".")[0])


class _TwiceOpened(pa.OSFile):
    """Older pyarrow hides its descriptor. This one is opened second, so it shows a file that was replaced between."""

    def __init__(self, path: bytes) -> None:
        self._twin = open(path, "rb", buffering=0)  # noqa: SIM115

    def fileno(self) -> int:
        return self._twin.fileno()

    def close(self) -> None:
        self._twin.close()
        super().close()


def open_local(path: str) -> pa.OSFile:
    return (pa.OSFile if PYARROW >= 25 else _TwiceOpened)(path.encode(errors="surrogateescape"))
