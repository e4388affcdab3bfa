"""From the parsed records of one chunk to validated columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from cpb.data.boxes import RawBoxes
from cpb.data.keys import as_number
from cpb.data.validation import InvalidValue, validate_coordinates, validate_scores
from cpb.io.formats.json.decoding import Record, decode_value
from cpb.io.formats.json.faults import ScoreFault, bad_field
from cpb.io.listing import Request
from cpb.support.arrays import Floats, Ints

_PACKED_BOX = np.dtype([("head", "u1"), ("items", [("head", "u1"), ("value", ">f8")], 4)])


class BoxReader:
    """Serves every layout.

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
        try:
            scores = validate_scores(raw, has_box)
        except InvalidValue as fault:
            raise bad_field(f"{place(fault.row)}.score", fault.problem, ScoreFault) from None
        self.scored = self.total
        self.rows = np.flatnonzero(has_box & (scores >= request.floor))
        self.records = [records[row] for row in self.rows.tolist()]
        self._score = scores[self.rows]

    def require(self, values: list[Any], key: str, problem: str) -> None:
        """Refuse the first of the kept records whose value is None."""
        if None in values:
            raise bad_field(f"{self._place(int(self.rows[values.index(None)]))}.{key}", problem)

    def boxes(self, image: Ints, label: Ints, tag: Ints | None) -> RawBoxes:
        records = self.records
        values = self._coordinates([r.box for r in records])
        if self._score is None:
            return RawBoxes(values, image, label, tag=tag)
        shipped = inner = shipped_score = uncertainty = None
        originals = [r.original for r in records]
        if any(originals):
            was_enlarged = np.array([box is not None for box in originals])[:, None]
            shipped = np.where(was_enlarged, values, np.nan)
            values = self._coordinates([r.original or r.box for r in records])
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
        return RawBoxes(
            *(values, image, label, self._score),
            shipped=shipped,
            shipped_inner=inner,
            shipped_score=shipped_score,
            uncertainty=uncertainty,
        )

    def with_stated_fields(
        self, boxes: RawBoxes, request: Request, open_all: Callable[[], list[Record]]
    ) -> RawBoxes:
        """`open_all` gives every record with all its fields, which is slow and seldom needed."""
        if not request.stated_fields:
            return boxes
        every = open_all()
        records = [every[row] for row in self.rows.tolist()]

        def values_of(name: str) -> list[Any]:
            return [decode_value(r[name]) if name in r else None for r in records]

        try:
            return replace(boxes, **request.stated_columns(values_of))
        except InvalidValue as fault:
            raise bad_field(self._place(int(self.rows[fault.row])), fault.problem) from None

    def _coordinates(self, boxes: list[Any]) -> Floats:
        # MessagePack gives every float nine bytes: the fastest way from tuples to an array.
        packed = msgspec.msgpack.encode(self._as_sides(boxes))
        start = len(packed) - len(boxes) * _PACKED_BOX.itemsize
        values = np.frombuffer(packed, _PACKED_BOX, offset=start)["items"]["value"].astype(float)
        try:
            return validate_coordinates(values)
        except InvalidValue as fault:
            side = f"[{fault.side}]" if self._box_key == "bbox" else ""
            place = f"{self._place(int(self.rows[fault.row]))}.{self._box_key}{side}"
            raise bad_field(place, fault.problem) from None
