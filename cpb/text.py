"""Comparing and wording names and numbers."""

import unicodedata
from collections.abc import Iterable


def folded(name: str) -> str:
    """A name without its letter case, its outer spaces or the way its characters were typed."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def counted(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("s", "x")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def listed(names: Iterable[object], most: int = 8) -> str:
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def percent(share: float) -> str:
    """A share that the user chose, with all its digits: 0.975 is 97.5%."""
    return f"{100 * share:.10g}%"
