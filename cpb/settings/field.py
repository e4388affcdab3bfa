"""Declaring a setting: its default, and what `--help` says about it."""

import math
from dataclasses import field, fields
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from cpb.support.errors import UsageError

Value = TypeVar("Value")

Risk = Annotated[float, Meta(gt=0, lt=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1)]


def setting(default: Value, value_name: str | None, help: str) -> Value:
    """`value_name` stands for the value in `--help`. A switch has none."""
    metadata = {"value_name": value_name, "help": help}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)  # type: ignore[return-value]
    return field(default=default, metadata=metadata)


def keys_of(group: Any) -> tuple[str, ...]:
    """The settings that a group declares itself, and does not inherit."""
    return tuple(one.name for one in fields(group) if one.name in group.__annotations__)


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def require_finite(key: str, value: float | tuple[float, ...] | None) -> None:
    if not all(map(math.isfinite, value if isinstance(value, tuple) else [value or 0])):
        raise UsageError(f"{flag(key)} is {value}: give finite numbers.")
