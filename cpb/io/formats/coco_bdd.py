"""COCO and BDD100K as one format: JSON whose layout shows only once it is opened."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cpb.data.keys import ImageKey
from cpb.io.edits import ApplyCounts, Editor, checked_at_end
from cpb.io.formats import coco, foreign
from cpb.io.formats.format import Format, Location, named_as_other_format, no_table_of_images
from cpb.io.formats.json import editing
from cpb.io.formats.json.chunks import CHUNK_BYTES
from cpb.io.formats.json.document import (
    LINES_SUFFIXES,
    SUFFIXES,
    Document,
    guess_data_set,
    open_document,
)
from cpb.io.formats.json.subsets import subset
from cpb.io.formats.json.writing import mirror
from cpb.io.listing import BoxFile, Image, Listing, Request
from cpb.io.sources import HeldText, Source, has_suffix, is_zip, sources
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import batches
from cpb.support.errors import DataError, UsageError
from cpb.support.parallel import in_processes
from cpb.support.progress import with_progress_if_slow

_BYTES_PER_OPENING = 20_000  # opening a file costs about as much as parsing this many


class CocoOrBdd(Format):
    suffixes = (*SUFFIXES, ".zip")

    def recognises(self, location: Location) -> bool:
        return True

    def read(self, location: Location, request: Request, settings: ReadingSettings) -> BoxFile:
        _refuse_foreign_file(location)
        path = location.path
        found = sources(path, SUFFIXES, location.names)

        def read_batch(batch: slice) -> BoxFile:
            return _join_files(path, [read_json(one, request, settings) for one in found[batch]])

        sizes = np.array([source.size + _BYTES_PER_OPENING for source in found])
        files = list(in_processes(read_batch, batches(sizes, 2 * CHUNK_BYTES), least=4))
        return replace(_join_files(path, files), label=str(path))

    def read_index(self, location: Location) -> tuple[list[Image], dict[str, str]]:
        layout = open_document(Source.file(location.path), may_be_index=True).layout
        if not isinstance(layout, coco.DataSet):
            raise no_table_of_images(location.path)
        class_ids = {str(id): name for name, id in layout.categories.values()}
        return list(layout.images.values()), class_ids

    def edited_bytes(
        self, location: Location, editor: Editor, counts: ApplyCounts
    ) -> Iterator[bytes]:
        if is_zip(location.path):
            raise UsageError("A zip cannot go to standard output. Name a file with -o.")
        return editing.edit_document(Source.file(location.path), editor, counts)

    def edited_lines(
        self, blocks: Iterable[bytes], editor: Editor, counts: ApplyCounts
    ) -> Iterator[bytes]:
        return editing.edit_lines(blocks, "standard input", editor, counts)

    def write_edited(self, location: Location, output: Path, editor: Editor) -> ApplyCounts:
        _refuse_foreign_file(location)
        if has_suffix(output.name, (".csv", ".tsv", ".parquet")):
            raise named_as_other_format(location.path, "JSON", ".json")
        counts = ApplyCounts()

        def edit(source: Source) -> Iterator[bytes]:
            pieces = editing.edit_document(source, editor, counts)
            return checked_at_end(pieces, editor, counts, source.label)

        mirror(location.path, output, edit)
        return counts

    def subset_name(self, location: Location, stem: str) -> str:
        path = location.path
        if path.is_dir():
            return stem
        if is_zip(path):
            return f"{stem}.zip"
        name = stem + (".jsonl" if has_suffix(path.name, LINES_SUFFIXES) else ".json")
        return f"{name}.gz" if path.suffix.lower() == ".gz" else name

    def write_subset(
        self, location: Location, output: Path, images: set[ImageKey], settings: ReadingSettings
    ) -> Path:
        mirror(location.path, output, partial(subset, images=images))
        return output


def read_json(source: Source, request: Request, settings: ReadingSettings) -> BoxFile:
    text = source.text()
    if guess := guess_data_set(source.label, text):
        with suppress(DataError):
            return _read_document(guess, request, settings)
    return _read_document(open_document(HeldText.of(source.label, text)), request, settings)


def _read_document(document: Document, request: Request, settings: ReadingSettings) -> BoxFile:
    layout = document.layout
    read_chunk = partial(layout.without_tables().read, request=request)
    chunks = document.records.map(read_chunk, Listing.joined, can_pickle=True)
    parts = with_progress_if_slow(chunks, len(document.records.view) // CHUNK_BYTES, "Reading")
    listing = layout.with_all_tables(Listing.joined(parts))
    traits = replace(layout.traits, name="") if document.is_blank else layout.traits
    return BoxFile(document.records.label, listing, layout.convention(settings), traits)


def _refuse_foreign_file(location: Location) -> None:
    path, description = location.path, None
    if location.names and not any(has_suffix(n, CocoOrBdd.suffixes) for n in location.names):
        if description := foreign.describe_folder(location.names):
            raise DataError(f"{path} holds no labels or detections. {description}")
    elif location.head and not location.head.lstrip().startswith((b"[", b"{")):
        description = foreign.describe_file(path.name, location.head)
    if description:
        raise DataError(f"{path} {description}")


def _join_files(path: Path, files: list[BoxFile]) -> BoxFile:
    files = [file for file in files if file.traits.name] or files  # an empty list fits any layout
    first = files[0]
    for file in files:
        if file.traits.name != first.traits.name:
            raise DataError(
                f"{path} mixes layouts: {first.label} is {first.traits.name} and {file.label} is "
                f"{file.traits.name}. Keep one kind of file in it."
            )
    return replace(first, listing=Listing.joined([file.listing for file in files]))
