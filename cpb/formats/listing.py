"""What one file says, before it is joined to another; and the one place that validates boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cpb.arrays import looked_up, numbered
from cpb.boxes import Boxes, Floats, Ints
from cpb.formats.faults import bad_field

Id = int | float | str | None
Quad = tuple[float, float, float, float]
# A record points to its image and class by a bare id, or by (name, video, id) and (name, id).
ImageKey = Id | tuple[str | None, str | None, Id]
ClassKey = Id | tuple[str, Id]
Fields = dict[str, Any]
Record = dict[str, Any]  # values that cpb does not change stay as unparsed JSON

LARGEST_COORDINATE = 1e9
_PACKED_QUAD = np.dtype([("head", "u1"), ("items", [("head", "u1"), ("value", ">f8")], 4)])


class Request(NamedTuple):
    """What the caller needs from a file."""

    floor: float | None = None  # the lowest score to keep; None reads the file as ground truth
    fields: frozenset[str] = frozenset()  # folded names of image or annotation fields
    needs_images: bool = True


class Image(msgspec.Struct, gc=False):
    key: tuple[str | None, str | None, Id]
    width: float | None = None
    height: float | None = None
    fields: Fields = {}


@dataclass(frozen=True)
class Listing:
    boxes: Boxes  # `corners` holds the file's four numbers; `image` and `label` index the keys
    image_keys: list[ImageKey]
    class_keys: list[ClassKey]
    total: int  # boxes in the file, those below the floor too
    scored: int  # how many of them have a score
    regions: Boxes  # crowd and ignore regions, which are not among `boxes`
    images: list[Image] = field(default_factory=list)  # those that the file describes
    tags: list[Fields] = field(default_factory=list)
    rows: Ints | None = None  # in a single chunk: each box's place among the chunk's boxes

    @staticmethod
    def joined(parts: Sequence["Listing"]) -> "Listing":
        if len(parts) == 1:
            return parts[0]
        image_keys = numbered(chain.from_iterable(part.image_keys for part in parts))
        class_keys = numbered(chain.from_iterable(part.class_keys for part in parts))
        tables: list[list[Boxes]] = [[], []]
        tags: list[Fields] = []
        for part in parts:
            image, label = (
                looked_up(image_keys, part.image_keys),
                looked_up(class_keys, part.class_keys),
            )
            for table, boxes in zip(tables, (part.boxes, part.regions)):
                if len(boxes) or not table:
                    tag = None if boxes.tag is None else boxes.tag + len(tags)
                    table.append(
                        replace(boxes, image=image[boxes.image], label=label[boxes.label], tag=tag)
                    )
            tags += part.tags
        return Listing(
            Boxes.joined(tables[0]),
            list(image_keys),
            list(class_keys),
            sum(part.total for part in parts),
            sum(part.scored for part in parts),
            Boxes.joined(tables[1]),
            [image for part in parts for image in part.images],
            tags,
        )


class BoxReader:
    """Turns the parsed boxes of one chunk, in any layout, into validated columns.

    A record has `box`, `original`, `inner`, `score`, `score_original` and `uncertainty`.
    """

    def __init__(
        self,
        records: list[Any],
        request: Request,
        box_key: str,
        place: Callable[[int], str],
        quads: Callable[[list[Any]], list[Any]] = lambda boxes: boxes,
    ) -> None:
        self._box_key, self._place, self._quads = box_key, place, quads
        self.total = len(records)
        self._score: Floats | None = None
        if request.floor is None:
            self.scored = self.total - [r.score for r in records].count(None)
            self.rows, self.records = np.arange(self.total), records
            return
        raw = [r.score if r.score_original is None else r.score_original for r in records]
        scores = np.array(raw, float)
        if np.isnan(scores).any():
            raise bad_field(f"{place(raw.index(None))}.score", "the detection has no score")
        self.scored = self.total
        self.rows = np.flatnonzero(scores >= request.floor)
        self.records = [records[row] for row in self.rows.tolist()]
        self._score = scores[self.rows]

    def require(self, values: list[Any], key: str, problem: str) -> None:
        """Refuse the first of the kept records whose value is None."""
        if None in values:
            raise bad_field(f"{self._place(int(self.rows[values.index(None)]))}.{key}", problem)

    def boxes(self, image: Ints, label: Ints, tag: Ints | None) -> Boxes:
        records = self.records
        values = self._packed([r.box for r in records])
        if self._score is None:
            return Boxes(values, image, label, tag=tag)
        shipped = inner = shipped_score = uncertainty = None
        originals = [r.original for r in records]
        if any(originals):
            was_enlarged = np.array([box is not None for box in originals])[:, None]
            shipped = np.where(was_enlarged, values, np.nan)
            values = self._packed([r.original or r.box for r in records])
            inners = [r.inner for r in records]
            if any(inners):
                inner = np.full_like(values, np.nan)
                present = [box for box in inners if box]
                inner[[box is not None for box in inners]] = self._quads(present)
        if [r.score_original for r in records].count(None) < len(records):
            new = [None if r.score_original is None else r.score for r in records]
            shipped_score = np.array(new, float)
        stated = [r.uncertainty for r in records]
        if stated.count(None) < len(records):
            uncertainty = np.array([u if type(u) in (int, float) else None for u in stated], float)
        return Boxes(values, image, label, self._score, shipped, inner, shipped_score, uncertainty)

    def _packed(self, boxes: list[Any]) -> Floats:
        # MessagePack gives every float nine bytes: the fastest way from tuples to an array.
        packed = msgspec.msgpack.encode(self._quads(boxes))
        start = len(packed) - len(boxes) * _PACKED_QUAD.itemsize
        values = np.frombuffer(packed, _PACKED_QUAD, offset=start)["items"]["value"].astype(float)
        if len(values) and max(values.max(), -values.min()) > LARGEST_COORDINATE:
            row = int(self.rows[np.abs(values).argmax() // 4])
            problem = f"a coordinate is beyond {LARGEST_COORDINATE:,.0f}"
            raise bad_field(f"{self._place(row)}.{self._box_key}", problem)
        return values


def plain_id(value: Id) -> Id:
    """One spelling for 1, 1.0, "1" and "1.0"."""
    if isinstance(value, str):
        digits = value.strip().removesuffix(".0")
        whole = digits.removeprefix("-").isdecimal() and len(digits) < 100
        return int(digits) if whole and str(int(digits)) == digits else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def truth_value(value: object) -> bool | None:
    """A flag as labelling tools write it; None if it is not one."""
    if isinstance(value, str):
        words = {"": False, "0": False, "false": False, "no": False}
        return (words | {"1": True, "true": True, "yes": True}).get(value.strip().lower())
    return bool(value) if value in (None, 0, 1) else None


def scalar_fields(entry: Fields) -> Fields:
    """An entry's own simple fields, and those under its `attributes`."""
    attributes = entry.get("attributes")
    merged = {**entry, **attributes} if isinstance(attributes, dict) else entry
    return {key: value for key, value in merged.items() if not isinstance(value, dict | list)}
