"""From flags, keyword arguments and config files, as people type them, to `Settings`."""

import json
import logging
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from msgspec import inspect

from cpb.settings.combined import Settings
from cpb.settings.commands import COMMAND_KEYS, why_meaningless, why_unused
from cpb.settings.field import flag
from cpb.support.errors import DataError, UsageError
from cpb.support.paths import PathLike
from cpb.support.text import fold_name

log = logging.getLogger("cpb")
_UNSET_WORDS = ("", "~", "null", "none")
_TRUTH_WORDS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def resolve(
    command: str,
    flags: Mapping[str, Any],
    config: PathLike | None = None,
    stored: Mapping[str, Any] | None = None,
    fixed: tuple[str, ...] = (),
) -> tuple[Settings, set[str]]:
    """The settings for `command`, and the keys that the user set.

    A flag beats the config file, which beats the values `stored` in a margin or matches file.
    The `fixed` keys keep their stored values.
    """
    keys, stored = COMMAND_KEYS[command], stored or {}
    for key in flags:
        if key not in keys:
            raise UsageError(f"{command} has no setting {key!r}.{_suggestion(key, keys)}")
    given = {k: _parse_setting(k, v, flag(k)) for k, v in flags.items() if v is not None}
    if command in ("match", "calibrate"):
        _require_utf8(given)
    filed = {k: v for k, v in _read_config(Path(config)).items() if k in keys} if config else {}
    chosen = {**filed, **given}
    for key in [key for key in fixed if key in chosen]:
        if chosen.pop(key) == stored[key]:
            continue
        made = f"with {msgspec.json.encode(stored[key]).decode()}" if stored[key] else "without it"
        if key in given:
            raise UsageError(
                f"{flag(key)} disagrees with the margin or matches file, which was made "
                f"{made}. Leave the flag out, or make that file again with it."
            )
        log.warning(f"{config}: {key} is not used; the margin or matches file was made {made}.")
    settings = Settings(**{**stored, **chosen})
    for key, value in list(chosen.items()):
        reason = why_meaningless(settings, key, command)
        if key in given:
            reason = reason or why_unused(settings, key, command)
        if reason and value is not False:
            if key in given:
                raise UsageError(f"{flag(key)} means nothing here: {reason}. Leave it out.")
            log.warning(f"{config}: {key} is not used: {reason}.")
            del chosen[key]
    return Settings(**{**stored, **chosen}), set(chosen)


def _require_utf8(given: Mapping[str, Any]) -> None:
    """Matches and margin files hold their settings as JSON, but a file's name may be any bytes."""
    for key, value in given.items():
        try:
            msgspec.json.encode(value)
        except UnicodeEncodeError:
            raise UsageError(
                f"{flag(key)} is not UTF-8 text, so it cannot be stored with the result. "
                "Use another name."
            ) from None


def _read_config(path: Path) -> dict[str, Any]:
    import yaml

    try:
        content = path.read_bytes()
        # Text that was copied from a web page has no-break spaces, which YAML takes for letters.
        source = content.decode(json.detect_encoding(content)).replace("\N{NO-BREAK SPACE}", " ")
        # The base loader leaves every value as text, so a class named "no" stays a name.
        tree = yaml.compose(source, yaml.BaseLoader)
        entries = yaml.load(source, yaml.BaseLoader) or {}
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check --config.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not Unicode text. Save it as UTF-8.") from None
    except (yaml.YAMLError, RecursionError) as error:
        cause = str(error).replace('"<unicode string>"', str(path))
        raise UsageError(
            f"{path} is not valid YAML: {cause}\nMend that line, and indent with spaces."
        ) from None
    if not isinstance(entries, dict):
        raise UsageError(f"{path} must hold lines of `key: value`, such as `alpha: 0.1`.")
    values, seen = {}, set()
    for typed in [node.value for node, _ in tree.value] if tree and entries else []:
        key = re.sub(r"[-\s]+", "_", fold_name(typed).lstrip("-"))
        if key not in _fields():
            raise UsageError(f"{path}: unknown key {typed!r}.{_suggestion(key, tuple(_fields()))}")
        if key in seen:
            raise UsageError(f"{path}: {typed} is set twice. Keep one of them.")
        seen.add(key)
        value = entries[typed]
        if not (isinstance(value, str) and value.strip().lower() in _UNSET_WORDS):
            values[key] = _parse_setting(key, value, f"{path}: {typed}")
    return values


@cache
def _fields() -> dict[str, Any]:
    return get_type_hints(Settings, include_extras=True)


def _parse_setting(key: str, value: Any, where: str) -> Any:
    shape = inspect.type_info(_fields()[key])
    if isinstance(shape, inspect.UnionType):  # always `something | None`
        shape = shape.types[0]
    if key == "columns" and isinstance(value, dict):
        value = [f"{role}={name}" for role, name in value.items()]
    if key == "image_size" and isinstance(value, str):
        value = value.lower().replace("x", ",")
    try:
        return msgspec.convert(_normalise_typing(value, shape), _fields()[key], strict=False)
    except (ValueError, TypeError):
        raise UsageError(f"{where} is {value!r}, but must be {_describe_type(shape)}.") from None


def _normalise_typing(value: Any, shape: inspect.Type) -> Any:
    """Undo what people vary: letter case of choices, spaces, lists written with commas."""
    if hasattr(value, "tolist"):  # NumPy values
        value = value.tolist()
    match shape:
        case inspect.VarTupleType(item_type=item) | inspect.TupleType(item_types=(item, *_)):
            if isinstance(value, str):
                value = [part for part in value.split(",") if part.strip()]
            return [_normalise_typing(part, item) for part in _as_list(value)]
        case inspect.DictType(value_type=members):
            merged: dict[str, list[str]] = {}
            for entry in _as_list(value):
                pairs = entry.items() if isinstance(entry, dict) else [str(entry).split("=", 1)]
                for name, group in pairs:
                    merged.setdefault(str(name).strip(), []).extend(
                        _normalise_typing(group, members)
                    )
            if not all(merged) or not all(merged.values()):
                raise ValueError
            return merged
        case inspect.StrType() if isinstance(value, str | int | os.PathLike):
            return str(value).strip()
        case inspect.FloatType() if isinstance(value, str):
            return float(value)
        case inspect.IntType() if isinstance(value, str):
            return int(value)
        case _ if isinstance(value, str):
            word = fold_name(value)
            return _TRUTH_WORDS.get(word, word)
    return value


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _describe_type(shape: inspect.Type) -> str:
    match shape:
        case inspect.LiteralType(values=values):
            return "one of " + ", ".join(map(str, values))
        case inspect.FloatType() | inspect.IntType():
            bounds = {"above": shape.gt, "at least": shape.ge, "below": shape.lt}
            bounds["at most"] = shape.le
            limits = " and ".join(f"{word} {at}" for word, at in bounds.items() if at is not None)
            noun = "a number" if isinstance(shape, inspect.FloatType) else "a whole number"
            return f"{noun} {limits}".strip()
        case inspect.VarTupleType(item_type=item):
            return f"a list with commas, each item {_describe_type(item)}"
        case inspect.TupleType():
            return "a width and a height, as in 1280x720"
        case inspect.DictType():
            return "a new name and its classes, as in person=pedestrian,rider"
        case inspect.BoolType():
            return "true or false"
    return "a name"


def _suggestion(key: str, known: tuple[str, ...]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(key, known, n=1)
    return f" Did you mean {close[0]}?" if close else " `cpb COMMAND --help` lists the settings."
