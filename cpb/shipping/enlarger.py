"""Conformalizing one file, a chunk of records at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from cpb.arrays import marked, sifted, tallied
from cpb.boxes import Floats, areas, is_empty
from cpb.classes import UNLISTED
from cpb.errors import DataError
from cpb.formats.chunks import Records
from cpb.formats.document import list_layout, open_document
from cpb.formats.layout import Layout
from cpb.formats.listing import Record, Request
from cpb.formats.sources import Source
from cpb.formats.writing import assembled, encoded, joined, mirror
from cpb.inputs.unlabelled import Unlabelled


@dataclass(frozen=True)
class Enlarger(Unlabelled):
    """Its methods add what they did to a tally: `enlarged`, and the reasons for the rest."""

    def write(self, source: Path, output: Path) -> Counter[str]:
        tally: Counter[str] = Counter()
        mirror(source, output, lambda member: self.pieces(member, tally))
        return tally

    def pieces(self, source: Source, tally: Counter[str]) -> Iterator[bytes]:
        document = open_document(source)
        return assembled(document, self._chunks(document.records, document.layout, tally))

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
            self._refuse_normalised(tally, records.label)
            yield output

    def _refuse_normalised(self, tally: Counter[str], file: str) -> None:
        in_pixels = self.margins.summary.profile.distributions["height"].median > 2
        if in_pixels and tally["within_first_pixel"] == tally["enlarged"] >= 3:
            raise DataError(
                f"{file} seems to have normalised coordinates, and the margins were calibrated on "
                "pixels. To read it that way: --normalised"
            )

    def _conformalized(
        self, chunk: bytes, layout: Layout, file: str
    ) -> tuple[list[Any], Counter[str]]:
        margins, settings = self.margins, self.settings
        convention, floor = layout.convention(settings), settings.threshold
        listing = layout.named(
            layout.read(
                chunk, Request(-np.inf if settings.keep_rest else floor, needs_images=False)
            )
        )
        found, sizes = self.detections(listing, convention, layout.is_bdd, file, settings.clip)
        reached, dropped = sifted(
            below_threshold=found.scores < floor,
            of_unselected_classes=~margins.reaches(found.label),
            empty=is_empty(found.corners),
        )
        chosen, chosen_sizes = found[reached], None if sizes is None else sizes[reached]
        outer, inner = margins.rule.enlarge(chosen, chosen_sizes if settings.clip else None)
        unsure = (chosen.label == UNLISTED) | margins.rule.lacks_own_guarantee(chosen)
        counts = tallied(dropped) + Counter(
            enlarged=len(chosen),
            without_own_guarantee=int(unsure.sum()),
            below_threshold=listing.total - len(found),
            within_first_pixel=int((np.abs(chosen.corners) <= 1.5).all(axis=1).sum()),
            scores_above_one=int((chosen.scores > 1).sum()),
        )

        def in_file(corners: Floats) -> list[Any]:
            return layout.box_values(convention.from_corners(corners, chosen_sizes))

        was_shipped = b'_original"' in chunk
        # With --keep-rest the other records are opened only if something in them may change.
        opened = reached | (settings.keep_rest and (was_shipped or margins.calibrator is not None))

        def change(records: list[Record]) -> None:
            key = layout.box_key
            if was_shipped:
                _restore(records, key, areas(found.corners[opened]))
            enlarged = list(compress(records, reached[opened].tobytes()))
            _replace(enlarged, key, in_file(outer))
            for record, area in zip(enlarged, areas(outer).round(10).tolist()):
                if "area" in record:
                    record["area"] = area
            if inner is not None:
                for record, box, empty in zip(enlarged, in_file(inner), np.isnan(inner[:, 0])):
                    record[f"{key}_inner"] = None if empty else box
            if margins.calibrator is not None:
                new = margins.calibrator.apply(found.scores[opened], found.label[opened])
                _replace(records, "score", new.tolist())

        assert listing.rows is not None
        changed = marked(listing.rows[opened], listing.total)
        return layout.edit(chunk, changed | settings.keep_rest, changed, change), counts


def _replace(records: list[Record], key: str, values: list[Any]) -> None:
    original = f"{key}_original"
    for record, value in zip(records, values):
        record[original], record[key] = record[key], value


def _restore(records: list[Record], box_key: str, own_areas: Floats) -> None:
    """Undo an earlier `apply`, so that nothing is enlarged twice."""
    for record, area in zip(records, own_areas.round(10).tolist()):
        record.pop(f"{box_key}_inner", None)
        for key in (box_key, "score"):
            if bytes(original := record.pop(f"{key}_original", b"null")) != b"null":
                record[key] = original
                if key == box_key and "area" in record:
                    record["area"] = area


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for block in blocks:
        whole, newline, rest = block.rpartition(b"\n")
        if newline:
            yield b"".join([*unfinished, whole, newline])
            unfinished.clear()
        unfinished.append(rest)
    yield b"".join(unfinished)
