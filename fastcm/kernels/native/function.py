"""What a decorator notes about a function, for the day that it is compiled."""

from typing import Any


class Function:
    """`options` are Numba's."""

    def __init__(
        self,
        source: Any,
        *,
        is_intrinsic: bool = False,
        allocates: bool = True,
        keeps_gil: bool = False,
        **options: object,
    ) -> None:
        self.source, self.name = source, f"{source.__module__.removeprefix('fastcm.kernels.')}.{source.__name__}"
        self.is_intrinsic, self.allocates, self.keeps_gil, self.options = is_intrinsic, allocates, keeps_gil, options
