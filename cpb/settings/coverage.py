"""--coverage, which is another way to say --alpha."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

from cpb.settings.combined import Settings
from cpb.support.errors import UsageError


def with_coverage(
    settings: Settings, chosen: set[str], flags: Mapping[str, Any], key: str = "alpha"
) -> Settings:
    """`settings` with the coverage turned into `key`, which is alpha or alphas.

    `chosen` are the keys that the user set, and `flags` those that beat the config file.
    """
    if settings.coverage is None:
        return settings
    in_flags = [name for name in ("coverage", key) if flags.get(name) is not None]
    if key in chosen and len(in_flags) != 1:
        raise UsageError(f"--coverage and --{key} say the same thing. Give only one of them.")
    if in_flags == [key]:
        return replace(settings, coverage=None)
    text = str(settings.coverage)
    if key == "alpha":
        return replace(settings, coverage=None, alpha=_alpha_of(text))
    return replace(settings, coverage=None, alphas=tuple(map(_alpha_of, text.split(","))))


def _alpha_of(coverage: str) -> float:
    """In decimal arithmetic: in floats, 1 - 0.95 is not 0.05."""
    try:
        number = Decimal(coverage.strip().removesuffix("%"))
        share = number / 100 if number > 1 else number
        if 0 < share < 1 and (number > 1 or "%" not in coverage):
            return float(1 - share)
    except InvalidOperation:
        pass
    raise UsageError(
        f"--coverage is {coverage!r}, but must be a share under 100%, such as 95%, 95 or 0.95."
    )
