from collections.abc import Callable
from os import PathLike
from typing import Literal

__version__: str

class Tensor:
    def __init__(self, capsule: object, managed_on: int = 0) -> None: ...

class Product:
    def __init__(self, a: Tensor, b: Tensor, out: Tensor, tf32: bool) -> None: ...
    def problem(self) -> str: ...

class Kernels:
    def __init__(self, store: str | PathLike[str] | None) -> None: ...
    @property
    def warning(self) -> str | None: ...
    def multiply(
        self, product: Product, stream: int, allocate: Callable[[int], int]
    ) -> Literal["tuned", "predicted", "default"] | None: ...
