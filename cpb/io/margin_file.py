"""The margin file."""

import re
from typing import Any, TypeVar

import msgspec

from cpb.conformal.margins import FORMAT, VERSION, Margins
from cpb.io.migration import from_version_1
from cpb.io.own_files import open_versioned
from cpb.support.paths import PathLike

Loaded = TypeVar("Loaded", bound=Margins)

_LIST_OF_NUMBERS = re.compile(rb"\[\n[-+.,\de\s]+\]")


def read_margins(path: PathLike, as_type: type[Loaded]) -> Loaded:
    with open_versioned(path, FORMAT, VERSION, dict[str, Any]) as content:
        try:
            current = from_version_1(content) if content["version"] == 1 else content
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"a part is missing or of the wrong kind: {error}") from None
        return msgspec.convert(current, as_type, str_keys=True)


def stored_fields(margins: Margins) -> dict[str, Any]:
    """Without what a command's result has beside the margins."""
    return {field: getattr(margins, field) for field in Margins.__struct_fields__}


def encode_margins(margins: Margins) -> bytes:
    """Indented JSON, with each list of numbers on one line."""
    content = stored_fields(margins) | {"settings": margins.stored_settings()}
    text = msgspec.json.format(msgspec.json.encode(content))
    return _LIST_OF_NUMBERS.sub(lambda m: b"[%b]" % b" ".join(m[0][1:-1].split()), text) + b"\n"
