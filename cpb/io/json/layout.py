"""What every layout of records can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from cpb.data.keys import ImageKey
from cpb.io.conventions import Convention, TruthRules
from cpb.io.json.decoding import open_record
from cpb.io.listing import Listing, Record, Request
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Mask


class Layout(ABC):
    """A chunk is a JSON array of some of a file's records."""

    name: str
    box_key = "bbox"
    is_bdd = False
    lists_images = False  # whether it can be ground truth

    @abstractmethod
    def convention(self, settings: ReadingSettings) -> Convention: ...

    @abstractmethod
    def read(self, chunk: bytes, request: Request) -> Listing: ...

    def named(self, listing: Listing) -> Listing:
        """`listing` with what the file's own tables say about its images and classes."""
        return listing

    def completed(self, listing: Listing) -> Listing:
        """Like `named`, and with the images and classes that have no box."""
        return listing

    @staticmethod
    def truth_rules(listing: Listing) -> TruthRules:
        """The rules for a whole ground truth, which may be many files of this layout."""
        return TruthRules()

    @abstractmethod
    def record_images(self, chunk: bytes) -> list[ImageKey]:
        """The image of each record, as `named` names it."""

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
