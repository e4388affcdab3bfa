"""Comparing and wording names and numbers."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise


def fold_name(name: str) -> str:
    """A name without its letter case, its outer spaces or the way its characters were typed."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def plural(noun: str) -> str:
    return noun + ("es" if noun.endswith(("s", "x")) else "s")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else plural(noun)}"


def listed(names: Iterable[object], most: int = 8) -> str:
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def percent(share: float) -> str:
    """A share that the user chose, with all its digits: 0.975 is 97.5%."""
    return f"{100 * share:.10g}%"


def range_names(edges: Sequence[float], unit: str = "") -> list[str]:
    """A name for each range that the edges cut the number line into."""
    between = [f"{low:g} to {high:g}{unit}" for low, high in pairwise(edges)]
    return [f"under {edges[0]:g}{unit}", *between, f"{edges[-1]:g}{unit} or more"]
