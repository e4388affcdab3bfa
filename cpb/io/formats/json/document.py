"""Recognising a file's layout from its content."""

import json
import re
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from cpb.io.formats import bdd, coco, foreign
from cpb.io.formats.json.chunks import BETWEEN_LINES, Records
from cpb.io.formats.json.decoding import open_record, raw_records
from cpb.io.formats.json.faults import FAULTS, explain_fault, is_followed_by_more
from cpb.io.formats.json.layout import Layout
from cpb.io.sources import Source, Text, release
from cpb.support.errors import DataError
from cpb.support.text import listed

_FIRST_CHARACTER = re.compile(rb"\S")
LEAST_BYTES_FOR_A_GUESS = 8 << 20
_OBJECT_START = re.compile(rb"\s*\{")
_ANNOTATIONS_START = re.compile(rb'"annotations"\s*:\s*\[')
_LIST_END = re.compile(rb"\}\s*\]")
_STAND_IN = b'"the annotations"'
LINES_SUFFIXES = (".jsonl", ".ndjson")
SUFFIXES = (".json", *LINES_SUFFIXES)
_BOX_RECORD_KEYS = {"bbox", "segmentation", "category_id", "score", "box", "box2d", "confidence"}


@dataclass(frozen=True)
class Document:
    layout: Layout
    records: Records
    envelope: dict[str, Raw] | None = None  # the object that holds the records, if there is one

    @property
    def is_blank(self) -> bool:
        """An empty list, which could be of any layout."""
        return self.envelope is None and not _FIRST_CHARACTER.search(self.records.view)


def open_document(source: Source, may_be_index: bool = False) -> Document:
    """An index is a COCO file that need not have annotations."""
    text, label = source.text(), source.label
    first = _FIRST_CHARACTER.search(text)
    if first is None:
        if label.lower().removesuffix(".gz").endswith(LINES_SUFFIXES):  # no lines, no records
            return Document(coco.Results(), Records(label, text, memoryview(b""), are_lines=True))
        raise DataError(
            f"{label} is empty. Export it again: a file with no detections holds [], or is JSON "
            "Lines with a name that ends in .jsonl."
        )
    try:
        if first[0] == b"{":
            return _object_document(label, text, may_be_index)
        if first[0] != b"[":
            if description := foreign.describe_file("", text[:4096]):  # from a pipe or a zip
                raise DataError(f"{label} is not JSON. It {description}")
            raise DataError(
                f"{label} is not JSON: it starts with {text[first.start() :][:30]!r}. "
                "Convert it to COCO JSON, or to a CSV with a row for each box."
            )
        tail = text[-4096:]
        if not tail.rstrip().endswith(b"]"):
            raw_records(text)  # to learn what is wrong
            tail = text[:]
        end = len(text) - (len(tail) - len(tail.rstrip())) - 1
        view = memoryview(text)[first.end() : end]
        line = text[: first.start()].count(b"\n") + 1
        return Document(list_layout(view), Records(label, text, view, first_line=line))
    except FAULTS as fault:
        raise explain_fault(fault, label, text) from None
    finally:
        release(text)


def guess_data_set(label: str, text: Text) -> Document | None:
    """A large COCO data set, opened without a pass over its annotations. For reading only.

    Where they start and end is a guess. The text around them is parsed here, so the guess is
    proved once they all parse too. If they do not, `open_document` must settle it.
    """
    if len(text) < LEAST_BYTES_FOR_A_GUESS or not _OBJECT_START.match(text):
        return None
    head = text[: 1 << 16]
    if BETWEEN_LINES.search(head) or b'"frames"' in head:  # a search would read it all in vain
        return None
    start = _ANNOTATIONS_START.search(text)
    end = start and _LIST_END.search(text, max(text.rfind(b'"image_id"'), start.end()))
    if not start or not end:
        return None
    first, last = start.end(), end.end() - 1
    try:
        envelope = open_record(b"".join((text[:first], _STAND_IN, text[last:])))
        if bytes(envelope.get("annotations", b"")) != b"[%b]" % _STAND_IN:
            return None
        layout = coco.DataSet(envelope)
    except FAULTS:
        return None
    return Document(layout, Records(label, text, memoryview(text)[first:last]), envelope)


def list_layout(records: memoryview | bytes) -> Layout:
    """The layout of a list, from the keys of its first record."""
    first = _first_record(bytes(records[: 1 << 16]))
    if first is None:  # too long for a box's record, or damaged
        has_labels = re.search(rb'"(labels|box2d)"\s*:', records[: 1 << 16])
        return bdd.Frames() if has_labels else coco.Results()
    is_flat = "category" in first and ("name" in first or not {"file_name", "category_id"} & first)
    if is_flat and not {"image_id", "labels"} & first:
        return bdd.Flat()
    is_frame = ("labels" in first and "bbox" not in first) or (
        first & {"name", "url"} and not first & _BOX_RECORD_KEYS
    )
    return bdd.Frames() if is_frame else coco.Results()


def _first_record(head: bytes) -> set[str] | None:
    try:
        record, _ = json.JSONDecoder().raw_decode(head.decode(errors="replace").lstrip())
    except (ValueError, RecursionError):
        return None
    return set(record) if isinstance(record, dict) else None


def _object_document(label: str, text: Text, may_be_index: bool) -> Document:
    envelope = _open_envelope(text)
    if envelope is None:
        return _lines_document(label, text)
    for key, layout in (("annotations", coco.DataSet), ("frames", bdd.Frames)):
        if key in envelope:
            view = memoryview(envelope[key])
            if view[0] != ord("["):
                raise DataError(f"{label}: {key} must be a list. Export the file again.")
            return Document(layout(envelope), Records(label, text, view[1:-1], path=key), envelope)
    if may_be_index and "images" in envelope:
        return Document(coco.DataSet(envelope), Records(label, text, memoryview(b"")), envelope)
    if not envelope.keys() & {"bbox", "segmentation", "labels", "name", "url"}:
        raise DataError(
            f"{label} is neither COCO nor BDD100K: it has no annotations and no frames "
            f"(its keys: {listed(envelope) or 'none'}). {foreign.json_remedy(envelope)}"
        )
    return _lines_document(label, text)


def _open_envelope(text: Text) -> dict[str, Raw] | None:
    """The file's one object; None if more objects follow it, as in JSON Lines."""
    if BETWEEN_LINES.search(text, 0, 1 << 16):
        return None
    try:
        return open_record(text)
    except msgspec.DecodeError as fault:
        if is_followed_by_more(fault):
            return None
        raise


def _lines_document(label: str, text: Text) -> Document:
    view = memoryview(text)
    return Document(list_layout(view), Records(label, text, view, are_lines=True))
