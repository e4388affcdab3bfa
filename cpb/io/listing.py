"""What one file says, before it is joined to another; and the one place that validates boxes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cpb.data.boxes import Boxes
from cpb.data.keys import ClassKey, Fields, Id, ImageKey, as_number
from cpb.io.json.faults import bad_field
from cpb.support.arrays import Floats, Ints, look_up, number_distinct

Record = dict[str, Any]  # values that cpb does not change stay as unparsed JSON

LARGEST_COORDINATE = 1e9
_PACKED_BOX = np.dtype([("head", "u1"), ("items", [("head", "u1"), ("value", ">f8")], 4)])


class Request(NamedTuple):
    """What the caller needs from a file."""

    floor: float | None = None  # the lowest score to keep; None reads the file as ground truth
    fields: frozenset[str] = frozenset()  # folded names of image or annotation fields
    needs_images: bool = True


class ClassLists(NamedTuple):
    """What a federated data set says about the classes in one image, or in its whole video."""

    absent: list[Id]
    incomplete: list[Id]  # present, but not every object is labelled
    is_of_video: bool


class Image(msgspec.Struct, gc=False):
    key: tuple[str | None, str | None, Id]
    width: float | None = None
    height: float | None = None
    fields: Fields = {}
    class_lists: ClassLists | None = None


@dataclass(frozen=True)
class Listing:
    boxes: Boxes  # `corners` holds the file's four numbers; `image` and `label` index the keys
    image_keys: list[ImageKey]
    class_keys: list[ClassKey]
    total: int  # boxes in the file, with those below the floor and the records that lack their box
    scored: int  # how many of them have a score
    regions: Boxes  # crowd and ignore regions, which are not among `boxes`
    images: list[Image] = field(default_factory=list)  # those that the file describes
    tags: list[Fields] = field(default_factory=list)
    rows: Ints | None = None  # in a single chunk: each box's place among the chunk's boxes
    crowd_masks: Boxes | None = None  # objects or regions: only the whole file shows which
    declared_classes: list[str] = field(default_factory=list)
    # Records "without_box", and whatever else a format counts for its `truth_rules`.
    counts: Counter[str] = field(default_factory=Counter)
    repeats: Boxes | None = None  # in a whole file: exact repeats, which are not among `boxes`

    @property
    def detections_left_out(self) -> Counter[str]:
        """The detections of the file that are not among `boxes`, by reason."""
        reasons = Counter(without_box=self.counts["without_box"], repeated=len(self.repeats or ()))
        return reasons + Counter(below_threshold=self.total - len(self.boxes) - reasons.total())

    @staticmethod
    def joined(parts: Sequence["Listing"]) -> "Listing":
        if len(parts) == 1:
            return parts[0]
        image_keys = number_distinct(chain.from_iterable(part.image_keys for part in parts))
        class_keys = number_distinct(chain.from_iterable(part.class_keys for part in parts))
        tables: list[list[Boxes]] = [[], [], []]
        tags: list[Fields] = []
        counts = Counter[str]()
        for part in parts:
            image, label = (
                look_up(image_keys, part.image_keys),
                look_up(class_keys, part.class_keys),
            )
            for table, boxes in zip(tables, (part.boxes, part.regions, part.crowd_masks)):
                if boxes is not None and (len(boxes) or not table):
                    tag = None if boxes.tag is None else boxes.tag + len(tags)
                    table.append(
                        replace(boxes, image=image[boxes.image], label=label[boxes.label], tag=tag)
                    )
            tags += part.tags
            counts.update(part.counts)
        return Listing(
            Boxes.joined(tables[0]),
            list(image_keys),
            list(class_keys),
            sum(part.total for part in parts),
            sum(part.scored for part in parts),
            Boxes.joined(tables[1]),
            [image for part in parts for image in part.images],
            tags,
            crowd_masks=Boxes.joined(tables[2]) if tables[2] else None,
            declared_classes=list(
                number_distinct(n for part in parts for n in part.declared_classes)
            ),
            counts=counts,
        )


class BoxReader:
    """Turns the parsed boxes of one chunk, in any layout, into validated columns.

    A record has `box`, `original`, `inner`, `score`, `score_original` and `uncertainty`.
    Those in the rows `boxless` are skipped.
    """

    def __init__(
        self,
        records: list[Any],
        request: Request,
        box_key: str,
        place: Callable[[int], str],
        as_sides: Callable[[list[Any]], list[Any]] = lambda boxes: boxes,
        boxless: Sequence[int] = (),
    ) -> None:
        self._box_key, self._place, self._as_sides = box_key, place, as_sides
        self.total = len(records)
        self._score: Floats | None = None
        has_box = np.ones(self.total, bool)
        has_box[list(boxless)] = False
        if request.floor is None:
            self.scored = self.total - [r.score for r in records].count(None)
            self.rows = np.flatnonzero(has_box)
            self.records = list(compress(records, has_box.tobytes())) if boxless else records
            return
        raw = [r.score if r.score_original is None else r.score_original for r in records]
        scores = np.array(raw, float)
        if (unscored := has_box & ~np.isfinite(scores)).any():
            problem = "the detection has no score, or one that is not a finite number"
            raise bad_field(f"{place(int(unscored.argmax()))}.score", problem)
        self.scored = self.total
        self.rows = np.flatnonzero(has_box & (scores >= request.floor))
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
                inner[[box is not None for box in inners]] = self._as_sides(present)
        if [r.score_original for r in records].count(None) < len(records):
            new = [None if r.score_original is None else r.score for r in records]
            shipped_score = np.array(new, float)
        stated = [r.uncertainty for r in records]
        if stated.count(None) < len(records):
            uncertainty = np.array([as_number(value) for value in stated], float)
        return Boxes(values, image, label, self._score, shipped, inner, shipped_score, uncertainty)

    def _packed(self, boxes: list[Any]) -> Floats:
        # MessagePack gives every float nine bytes: the fastest way from tuples to an array.
        packed = msgspec.msgpack.encode(self._as_sides(boxes))
        start = len(packed) - len(boxes) * _PACKED_BOX.itemsize
        values = np.frombuffer(packed, _PACKED_BOX, offset=start)["items"]["value"].astype(float)
        if len(values) and not max(values.max(), -values.min()) <= LARGEST_COORDINATE:
            row, side = divmod(int(np.abs(values).argmax()), 4)  # NaN counts as the largest
            problem = f"a coordinate is beyond {LARGEST_COORDINATE:,.0f}"
            if not math.isfinite(values[row, side]):
                problem = "NaN or Infinity is not a finite number"
            place = f"{self._place(int(self.rows[row]))}.{self._box_key}"
            raise bad_field(place + (f"[{side}]" if self._box_key == "bbox" else ""), problem)
        return values


def truth_value(value: object) -> bool | None:
    """A flag as labelling tools write it; None if it is not one."""
    if isinstance(value, str):
        words = {"": False, "0": False, "false": False, "no": False}
        return (words | {"1": True, "true": True, "yes": True}).get(value.strip().lower())
    return bool(value) if value in (None, 0, 1) else None
