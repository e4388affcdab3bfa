"""From a parser's complaint to a message with the file, the record and the field."""

import re

import msgspec

from cpb.io.json.decoding import BYTE_OFFSET
from cpb.io.sources import Text
from cpb.support.errors import DataError


def bad_field(where: str, problem: str) -> msgspec.ValidationError:
    """A fault that cpb found itself, worded like the parser's. `where` is like `[3].score`."""
    return msgspec.ValidationError(f"{problem} - at `${where}`")


FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, OverflowError)
_PLACE = re.compile(
    r"(?P<problem>.*?)(?: - at `\$(?:\[(?P<record>\d+)\])?\.?(?P<field>.*)`)?", re.S
)


def is_truncation(fault: object) -> bool:
    return isinstance(fault, msgspec.DecodeError) and str(fault) == "Input data was truncated"


def cut_short(label: str) -> DataError:
    return DataError(
        f"{label} is truncated: it ends in the middle of its JSON. Export or copy it again."
    )


def explain_fault(
    fault: Exception, label: str, text: Text, path: str = "", records_before: int = 0, line: int = 1
) -> DataError:
    """The error for a `fault` in `text`, which is the part of a file from `line` on."""
    if isinstance(fault, RecursionError):
        return DataError(
            f"{label} nests lists or objects more than 500 deep, which label files do not. "
            "Remove the field that does."
        )
    if isinstance(fault, UnicodeDecodeError) or "UTF-8" in str(fault):
        return DataError(f"{label} has text that is not UTF-8. Save it again as UTF-8.")
    if is_truncation(fault):
        return cut_short(label)
    message = str(fault)
    if byte := BYTE_OFFSET.search(message):
        at = int(byte[1])
        near = text[max(at - 25, 0) : at + 15].decode(errors="replace")
        if at >= len(text) - 1 and text[at:] == b"]" and "trailing comma" not in message:
            return cut_short(label)
        line += text[:at].count(b"\n")
        return DataError(
            f"{label}, line {line}: {message[: byte.start()]}, near {near!r}. cpb reads COCO "
            "and BDD100K JSON; mend the file or export it again."
        )
    found = _PLACE.fullmatch(message)
    assert found
    field = found["field"] or ""
    record = None if found["record"] is None else records_before + int(found["record"])
    if record is None and (inner := re.fullmatch(r"(\w+)\[(\d+)\]\.?(.*)", field)):
        path, record, field = inner[1], int(inner[2]), inner[3]
    places = [label]
    if record is not None:
        places.append(f"record {record + 1}" + (f" of {path}" if path else ""))
    elif path:
        places.append(path)
    if field:
        places.append(f"field {field}")
    remedy = "Mend or remove that record."
    if not record:  # most likely all the records are like the first
        remedy = "Mend that; or if the file has another layout, convert it to COCO or BDD100K JSON."
    return DataError(f"{', '.join(places)}: {found['problem']}. {remedy}")
