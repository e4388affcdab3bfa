"""Writing conformal boxes into JSON records, a chunk at a time."""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

import numpy as np
from msgspec import Raw

from cpb.data.boxes import areas
from cpb.io.edits import LABEL_SET, ApplyCounts, Editor, Edits
from cpb.io.formats.json.chunks import Records
from cpb.io.formats.json.decoding import Record, decode_value
from cpb.io.formats.json.document import list_layout, open_document
from cpb.io.formats.json.layout import Layout
from cpb.io.formats.json.writing import assemble_document, encode_chunk, join_chunks
from cpb.io.listing import BoxFile
from cpb.io.sources import Source
from cpb.support.arrays import Floats, mask_of_rows
from cpb.support.errors import DataError


def edit_document(source: Source, editor: Editor, counts: ApplyCounts) -> Iterator[bytes]:
    document = open_document(source)
    chunks = _edit_chunks(document.records, document.layout, editor, counts)
    return assemble_document(document, chunks)


def edit_lines(
    blocks: Iterable[bytes], label: str, editor: Editor, counts: ApplyCounts
) -> Iterator[bytes]:
    """JSON Lines in and out. Each line is answered as soon as it is whole."""
    layout, line, records = None, 1, 0
    for text in _whole_lines(blocks):
        if text.strip():
            if layout is None and text.lstrip().startswith(b"["):
                raise DataError(f"{label} takes JSON Lines, not a list. Give the list as a file.")
            layout = layout or list_layout(text)
            part = Records(label, text, memoryview(text), True, "", line, records)
            yield from _edit_chunks(part, layout, editor, counts)
            records += sum(1 for one in text.splitlines() if one.strip())
        line += text.count(b"\n")


def _edit_chunks(
    records: Records, layout: Layout, editor: Editor, counts: ApplyCounts
) -> Iterator[bytes]:
    convention = layout.convention(editor.settings)

    def work(chunk: bytes) -> tuple[bytes, ApplyCounts]:
        listing = layout.with_names(layout.read(chunk, editor.request))
        edits = editor.edit(BoxFile(records.label, listing, convention, layout.traits))
        changed = _edit_records(chunk, layout, edits, records.label)
        return encode_chunk(changed, records.are_lines), edits.counts

    def join(parts: list[tuple[bytes, ApplyCounts]]) -> tuple[bytes, ApplyCounts]:
        outputs, of_parts = zip(*parts)
        return join_chunks(outputs, records.are_lines), ApplyCounts().add(*of_parts)

    for output, of_chunk in records.map(work, join):
        counts.add(of_chunk)
        yield output


def _edit_records(chunk: bytes, layout: Layout, edits: Edits, file: str) -> list[Any]:
    was_applied = b'_original"' in chunk
    # With --keep-rest the other records are opened only if something in them may change.
    opened = edits.is_enlarged | (edits.keeps_rest and (was_applied or edits.scores is not None))
    is_enlarged = edits.is_enlarged[opened]

    def change(records: list[Record]) -> None:
        key, own_areas = layout.box_key, areas(edits.own_corners[opened])
        enlarged = list(compress(records, is_enlarged.tobytes()))
        if was_applied or b'_inner"' in chunk:
            _refuse_foreign_fields(enlarged, key, file)
            _restore(records, key, own_areas)
        _replace(enlarged, key, layout.box_values(edits.outer))
        if b'"area"' in chunk:
            _replace_areas(enlarged, own_areas[is_enlarged], areas(edits.outer_corners))
        if edits.inner is not None:
            boxes, are_empty = layout.box_values(edits.inner), np.isnan(edits.inner[:, 0])
            for record, box, is_empty in zip(enlarged, boxes, are_empty):
                record[f"{key}_inner"] = None if is_empty else box
        for record, classes in zip(enlarged, edits.label_sets or ()):
            record[LABEL_SET] = classes
        if edits.scores is not None:
            _replace(records, "score", edits.scores[opened].tolist())

    changed = mask_of_rows(edits.rows[opened], edits.total)
    return layout.edit(chunk, edits.is_written, changed, change)


def _replace(records: list[Record], key: str, values: list[Any]) -> None:
    original = f"{key}_original"
    for record, value in zip(records, values):
        record[original], record[key] = record[key], value


def _replace_areas(records: list[Record], own_areas: Floats, new_areas: Floats) -> None:
    """An area that is not the box's own, such as a mask's, could not be worked out again."""
    for record, own, new in zip(
        records, own_areas.round(10).tolist(), new_areas.round(10).tolist()
    ):
        if "area" in record:
            if decode_value(record["area"]) != own:
                record["area_original"] = record["area"]
            record["area"] = new


def _refuse_foreign_fields(records: Iterable[Record], box_key: str, file: str) -> None:
    """cpb writes these fields only beside the detector's own box, and would overwrite them."""
    for record in records:
        for key in ("score_original", "area_original", f"{box_key}_inner"):
            if _has(record, key) and not _has(record, f"{box_key}_original"):
                raise DataError(
                    f"{file} has a detection with {key} and no {box_key}_original, so cpb cannot "
                    "tell whether that field is its own. Rename the field, or give the detector's "
                    "own file."
                )


def _restore(records: list[Record], box_key: str, own_areas: Floats) -> None:
    """Undo an earlier `apply`, so that nothing is enlarged twice."""
    for record, area in zip(records, own_areas.round(10).tolist()):
        if _has(record, f"{box_key}_original"):
            record[box_key] = record.pop(f"{box_key}_original")
            record.pop(f"{box_key}_inner", None)
            record.pop(LABEL_SET, None)
            if "area" in record:
                record["area"] = record.pop("area_original", Raw(repr(area)))
        if _has(record, "score_original"):
            record["score"] = record.pop("score_original")


def _has(record: Record, key: str) -> bool:
    return bytes(record.get(key, b"null")) != b"null"


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for block in blocks:
        whole, newline, rest = block.rpartition(b"\n")
        if newline:
            yield b"".join([*unfinished, whole, newline])
            unfinished.clear()
        unfinished.append(rest)
    yield b"".join(unfinished)
