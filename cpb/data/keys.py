"""How records name their images and classes, and what else they say."""

import math
from typing import Any

Id = int | float | str | None
# A record points to its image and class by a bare id, or by (name, video, id) and (name, id).
FullImageKey = tuple[str | None, str | None, Id]
ImageKey = Id | FullImageKey
ClassKey = Id | tuple[str, Id]
Fields = dict[str, Any]

_FRAME_ID_PREFIX = "frameIndex "


def plain_id(value: Id) -> Id:
    """One spelling for 1, 1.0, "1" and "1.0"."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, str):
        digits = value.strip().removesuffix(".0")
        whole = digits.removeprefix("-").isdecimal() and len(digits) < 100
        return int(digits) if whole and str(int(digits)) == digits else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def class_name(key: ClassKey) -> str:
    return key[0] if isinstance(key, tuple) else str(plain_id(key))


def scalar_fields(entry: Fields) -> Fields:
    """An entry's own simple fields, and those under its `attributes`."""
    attributes = entry.get("attributes")
    merged = {**entry, **attributes} if isinstance(attributes, dict) else entry
    return {key: value for key, value in merged.items() if not isinstance(value, dict | list)}


def frame_id(frame_index: Id) -> str | None:
    """The id of a frame. It tells apart frames of one name, and is no id that a detector uses."""
    return None if frame_index is None else f"{_FRAME_ID_PREFIX}{plain_id(frame_index)}"


def is_frame_id(id: Id) -> bool:
    return isinstance(id, str) and id.startswith(_FRAME_ID_PREFIX)


def as_number(value: Any) -> float | None:
    """A finite number, also if it is written as text; None for anything else."""
    try:
        number = float(value) if type(value) in (int, float, str) else math.nan
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_flag(value: object) -> bool | None:
    """A flag as labelling tools write it; None if it is not one."""
    if isinstance(value, str):
        words = {"": False, "0": False, "false": False, "no": False}
        return (words | {"1": True, "true": True, "yes": True}).get(value.strip().lower())
    return bool(value) if value in (None, 0, 1) else None
