"""The base of every result, which lets a notebook show it as tables."""

from collections.abc import Callable
from typing import ClassVar

from msgspec import Struct


class Result(Struct):
    # Set by `cpb.render`, which the layers that make results may not import.
    to_html: ClassVar[Callable[["Result"], str] | None] = None

    def _repr_html_(self) -> str | None:
        return None if Result.to_html is None else Result.to_html(self)
