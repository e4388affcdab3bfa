"""What every layout of records can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from cpb.data.keys import ImageKey
from cpb.io.conventions import Convention
from cpb.io.formats.json.decoding import Record, open_record
from cpb.io.listing import Listing, Request, Traits
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Mask


class Layout(ABC):
    """A chunk is a JSON array of some of a file's records."""

    traits: Traits
    box_key = "bbox"

    @abstractmethod
    def convention(self, settings: ReadingSettings) -> Convention: ...

    @abstractmethod
    def read(self, chunk: bytes, request: Request) -> Listing: ...

    def without_tables(self) -> "Layout":
        """A layout that reads chunks alike, and is small enough to send to another process."""
        return self

    def with_names(self, listing: Listing) -> Listing:
        """`listing` with what the file's own tables say about its images and classes."""
        return listing

    def with_all_tables(self, listing: Listing) -> Listing:
        """Like `with_names`, and with the images and classes that have no box."""
        return listing

    @abstractmethod
    def record_images(self, chunk: bytes) -> list[ImageKey]:
        """The image of each record, as `with_names` names it."""

    @abstractmethod
    def edit(
        self, chunk: bytes, kept: Mask, changed: Mask, change: Callable[[list[Record]], None]
    ) -> list[Any]:
        """The chunk's records with only the `kept` boxes, after `change` on the `changed` ones."""

    def box_values(self, values: Floats) -> list[Any]:
        boxes: list[Any] = values.tolist()
        return boxes


def edit_records(
    boxes: list[Any], changed: Mask, change: Callable[[list[Record]], None]
) -> list[Any]:
    """Unparsed `boxes`, with the `changed` ones opened and passed through `change`."""
    rows = changed.nonzero()[0].tolist()
    records = [open_record(boxes[row]) for row in rows]
    change(records)
    for row, record in zip(rows, records):
        boxes[row] = record
    return boxes
