"""From a parser's complaint to a message with the file, the record and the field.

msgspec tells its faults apart only by their text, which is read here so that callers need not.
"""

import re

import msgspec

from cpb.data.validation import MissingScoreError
from cpb.io.formats.json.decoding import BYTE_OFFSET
from cpb.io.sources import Text
from cpb.support.errors import DataError


class ScoreFault(msgspec.ValidationError):
    """A detection has no usable score."""


def bad_field(
    where: str, problem: str, kind: type[msgspec.ValidationError] = msgspec.ValidationError
) -> msgspec.ValidationError:
    """A fault that cpb found itself, worded like the parser's. `where` is like `[3].score`."""
    return kind(f"{problem} - at `${where}`")


def fault_within(where: str, fault: msgspec.ValidationError) -> msgspec.ValidationError:
    """A fault in a value that was parsed on its own, placed in its record."""
    problem, _, place = str(fault).partition(" - at `$")
    return bad_field(where + place.rstrip("`"), problem)


FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, OverflowError)
_PLACE = re.compile(
    r"(?P<problem>.*?)(?: - at `\$(?:\[(?P<record>\d+)\])?\.?(?P<field>.*)`)?", re.S
)


def is_truncation(fault: object) -> bool:
    return isinstance(fault, msgspec.DecodeError) and str(fault) == "Input data was truncated"


def is_followed_by_more(fault: msgspec.DecodeError) -> bool:
    return "trailing characters" in str(fault)


def _truncation_error(label: str) -> DataError:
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
        return _truncation_error(label)
    message = str(fault)
    if byte := BYTE_OFFSET.search(message):
        at = int(byte[1])
        near = text[max(at - 25, 0) : at + 15].decode(errors="replace")
        if at >= len(text) - 1 and text[at:] == b"]" and "trailing comma" not in message:
            return _truncation_error(label)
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
    kind = MissingScoreError if isinstance(fault, ScoreFault) else DataError
    return kind(f"{', '.join(places)}: {found['problem']}. {remedy}")
