"""What a result looks like, whatever it is rendered as."""

from dataclasses import dataclass
from typing import NamedTuple


class Number(NamedTuple):
    value: float | None
    style: str  # a format specification

    def __str__(self) -> str:
        return "-" if self.value is None else format(self.value, self.style)


Cell = str | Number


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    brief: list[int] | None = None  # the rows worth showing in a terminal, if not all

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Number) for row in self.rows)


Block = Table | str


def share(value: float | None) -> Number:
    return Number(value, ".1%")


def whole(value: int | None) -> Number:
    return Number(value, ",")


def decimal(value: float | None, places: int = 4) -> Number:
    return Number(value, f".{places}f")
