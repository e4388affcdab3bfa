"""Conformalizing one file, a chunk of records at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Raw

from cpb.data.boxes import areas
from cpb.io.json.chunks import Records
from cpb.io.json.decoding import decode_value
from cpb.io.json.document import list_layout, open_document
from cpb.io.json.layout import Layout
from cpb.io.json.writing import assemble_document, encoded, joined, mirror
from cpb.io.listing import Record, Request
from cpb.io.sources import Source
from cpb.io.unlabelled import Unlabelled
from cpb.support.arrays import Floats, count_by_reason, mask_of_rows
from cpb.support.errors import DataError


@dataclass(frozen=True)
class Enlarger(Unlabelled):
    """Its methods add what they did to a tally: `enlarged`, and the reasons for the rest."""

    def write(self, source: Path, output: Path) -> Counter[str]:
        tally: Counter[str] = Counter()
        mirror(source, output, lambda member: self.pieces(member, tally))
        return tally

    def pieces(self, source: Source, tally: Counter[str]) -> Iterator[bytes]:
        document = open_document(source)
        return assemble_document(document, self._chunks(document.records, document.layout, tally))

    def lines(self, blocks: Iterable[bytes], label: str, tally: Counter[str]) -> Iterator[bytes]:
        """JSON Lines in and out. Each line is answered as soon as it is whole."""
        layout, line, records = None, 1, 0
        for text in _whole_lines(blocks):
            if text.strip():
                if layout is None and text.lstrip().startswith(b"["):
                    raise DataError(
                        f"{label} takes JSON Lines, not a list. Give the list as a file."
                    )
                layout = layout or list_layout(text)
                part = Records(label, text, memoryview(text), True, "", line, records)
                yield from self._chunks(part, layout, tally)
                records += sum(1 for one in text.splitlines() if one.strip())
            line += text.count(b"\n")

    def _chunks(self, records: Records, layout: Layout, tally: Counter[str]) -> Iterator[bytes]:
        def work(chunk: bytes) -> tuple[bytes, Counter[str]]:
            changed, counts = self._conformalized(chunk, layout, records.label)
            return encoded(changed, records.are_lines), counts

        def join(parts: list[tuple[bytes, Counter[str]]]) -> tuple[bytes, Counter[str]]:
            outputs, counts = zip(*parts)
            return joined(outputs, records.are_lines), sum(counts, Counter[str]())

        for output, counts in records.map(work, join):
            tally.update(counts)
            yield output

    def _conformalized(
        self, chunk: bytes, layout: Layout, file: str
    ) -> tuple[list[Any], Counter[str]]:
        margins, settings = self.margins, self.settings
        convention = layout.convention(settings)
        floor = -np.inf if settings.keep_rest else settings.threshold
        listing = layout.named(layout.read(chunk, Request(floor, needs_images=False)))
        label = margins.labels_of(listing.class_keys, settings, file, self.classes, layout.is_bdd)
        found, sizes = self.detections(listing, label, convention, file)
        result = margins.enlarge(found, sizes, file, "To read it that way: --normalised")
        reached, (outer, inner) = result.kept, result.boxes
        counts = count_by_reason(result.dropped) + listing.detections_left_out
        counts += Counter(
            enlarged=len(outer),
            without_own_guarantee=int(result.without_own_guarantee.sum()),
            rescaled=int(result.rescaled.sum()),
        )

        def in_file(corners: Floats) -> list[Any]:
            return layout.box_values(convention.from_corners(corners, sizes[reached]))

        was_shipped = b'_original"' in chunk
        # With --keep-rest the other records are opened only if something in them may change.
        opened = reached | (settings.keep_rest and (was_shipped or margins.calibrator is not None))

        def change(records: list[Record]) -> None:
            key, own_areas = layout.box_key, areas(found.corners[opened])
            if was_shipped or b'_inner"' in chunk:
                _refuse_foreign_fields(compress(records, reached[opened].tobytes()), key, file)
                _restore(records, key, own_areas)
            enlarged = list(compress(records, reached[opened].tobytes()))
            _replace(enlarged, key, in_file(outer))
            if b'"area"' in chunk:
                _replace_areas(enlarged, own_areas[reached[opened]], areas(outer))
            if inner is not None:
                for record, box, empty in zip(enlarged, in_file(inner), np.isnan(inner[:, 0])):
                    record[f"{key}_inner"] = None if empty else box
            if margins.calibrator is not None:
                new = margins.calibrator.apply(found.scores[opened], found.label[opened])
                _replace(records, "score", new.tolist())

        assert listing.rows is not None
        changed = mask_of_rows(listing.rows[opened], listing.total)
        return layout.edit(chunk, changed | settings.keep_rest, changed, change), counts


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
