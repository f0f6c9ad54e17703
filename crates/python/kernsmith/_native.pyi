from collections.abc import Callable, Sequence
from os import PathLike
from typing import Literal

__version__: str

class Kernels:
    def __init__(self, store: str | PathLike[str] | None) -> None: ...
    @property
    def warning(self) -> str | None: ...
    def multiply(
        self, operands: Sequence[object], tf32: bool, stream: int, allocate: Callable[[int], int]
    ) -> Literal["tuned", "predicted", "default"] | None: ...
