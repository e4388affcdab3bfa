"""What a result looks like, whatever it is rendered as."""

from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple, Self

from cpb.support.results import Result


class Number(NamedTuple):
    value: float | None
    style: str  # a format specification

    def __str__(self) -> str:
        return "-" if self.value is None else format(self.value, self.style)


class Label(str):
    """Plain words for people. The CSV, which programs read, has the `key` in their place."""

    key: str

    def __new__(cls, words: str, key: str) -> Self:
        label = super().__new__(cls, words)
        label.key = key
        return label


Cell = str | Number


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    brief: list[int] | None = None  # the rows worth showing in a terminal, if not all

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Number) for row in self.rows)

    def without_blank_columns(self) -> "Table":
        used = [at for at in range(len(self.columns)) if any(row[at] != "" for row in self.rows)]
        rows = [[row[at] for at in used] for row in self.rows]
        return Table(self.title, [self.columns[at] for at in used], rows, self.brief)


Block = Table | str


@singledispatch
def blocks_of(result: Result) -> list[Block]:
    """A result's answer in plain words, and then the tables that support it.

    Each kind of result registers its own function.
    """
    raise NotImplementedError(type(result))


def share(value: float | None) -> Number:
    return Number(value, ".1%")


def whole(value: int | None) -> Number:
    return Number(value, ",")


def decimal(value: float | None, places: int = 4) -> Number:
    return Number(value, f".{places}f")
