"""Reading everything under a path into one listing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from cpb.io.conventions import Convention, TruthRules
from cpb.io.json.chunks import CHUNK_BYTES
from cpb.io.json.document import open_document
from cpb.io.listing import Listing, Request
from cpb.io.repeats import find_repeats
from cpb.io.sources import Source, sources
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import batches
from cpb.support.errors import DataError
from cpb.support.parallel import in_processes

_BYTES_PER_OPENING = 20_000  # opening a file costs about as much as parsing this many


@dataclass(frozen=True)
class BoxFile:
    label: str
    listing: Listing
    layout: str | None  # None for an empty list
    convention: Convention
    is_bdd: bool
    lists_images: bool
    truth_rules: Callable[[Listing], TruthRules]


def read(path: Path, request: Request, settings: ReadingSettings) -> BoxFile:
    """A file, or all the files of a folder or zip as one. Repeated detections are set aside."""
    found = sources(path)

    def read_batch(batch: slice) -> BoxFile:
        return _joined(path, [_read_one(source, request, settings) for source in found[batch]])

    sizes = np.array([source.size + _BYTES_PER_OPENING for source in found])
    files = list(in_processes(read_batch, batches(sizes, 2 * CHUNK_BYTES), least=4))
    file = replace(_joined(path, files), label=str(path))
    return file if request.floor is None else replace(file, listing=without_repeats(file.listing))


def without_repeats(listing: Listing) -> Listing:
    is_repeat = find_repeats(listing.boxes)
    if not is_repeat.any():
        return listing
    return replace(listing, boxes=listing.boxes[~is_repeat], repeats=listing.boxes[is_repeat])


def _read_one(source: Source, request: Request, settings: ReadingSettings) -> BoxFile:
    document = open_document(source)
    layout = document.layout
    parts = list(document.records.map(partial(layout.read, request=request), Listing.joined))
    return BoxFile(
        source.label,
        layout.completed(Listing.joined(parts)),
        None if document.is_blank else layout.name,
        layout.convention(settings),
        layout.is_bdd,
        layout.lists_images,
        layout.truth_rules,
    )


def _joined(path: Path, files: list[BoxFile]) -> BoxFile:
    files = [file for file in files if file.layout] or files
    first = files[0]
    for file in files:
        if file.layout != first.layout:
            raise DataError(
                f"{path} mixes layouts: {first.label} is {first.layout} and {file.label} is "
                f"{file.layout}. Keep one kind of file in it."
            )
    listing = Listing.joined([file.listing for file in files])
    return replace(first, listing=listing)
