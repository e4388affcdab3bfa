"""The usual large input, read without a Python step for each record: plain COCO boxes.

A plain record has two whole ids, a box, and a score or `iscrowd`. It has none of the other fields
that cpb reads. Anything else, and any fault, is left to the general reader in `coco.py`.
"""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, Struct, UnsetType

from cpb.data.boxes import RawBoxes, Sides
from cpb.data.validation import LARGEST_COORDINATE
from cpb.io.formats.coco_records import Annotation, Detection
from cpb.io.listing import Listing, Request
from cpb.support.arrays import Floats, Mask, factorise_numbers

_LARGEST_EXACT_ID = 2.0**52
_LONGEST_LIST_HEAD = 5  # bytes
_FLOAT = np.dtype([("head", "u1"), ("value", ">f8")])


class _PlainRecords:
    """From JSON to columns by way of MessagePack, in which all plain records have one length."""

    def __init__(self, general: type[Struct], third_number: tuple[Any, ...]) -> None:
        numbers = [("image_id", float), ("category_id", float), third_number]
        self._keys = [field[0] for field in numbers]
        # Beside a box, a polygon says nothing that cpb needs.
        others = set(general.__struct_encode_fields__) - {*self._keys, "bbox", "segmentation"}
        absent = [(key, None | UnsetType, UNSET) for key in sorted(others)]
        fields: list[Any] = [*numbers, ("bbox", Sides), *absent]
        record: Any = msgspec.defstruct("Plain", fields, kw_only=True, gc=False)
        self._decode = msgspec.json.Decoder(list[record]).decode
        packed: list[Any] = [("number of keys", "u1")]
        for key in self._keys:
            packed += [(f"text of {key}", f"V{1 + len(key)}"), (key, _FLOAT)]
        self._packed = np.dtype([*packed, ("text and length of bbox", "V6"), ("bbox", _FLOAT, 4)])

    def read_columns(self, chunk: bytes) -> list[Floats] | None:
        """The three numbers and the boxes; None unless there are records, and all are plain."""
        try:
            records = self._decode(chunk)
        except msgspec.DecodeError:
            return None
        packed = msgspec.msgpack.encode(records)
        start = len(packed) - len(records) * self._packed.itemsize
        if not records or start > _LONGEST_LIST_HEAD:  # a field that is null takes more
            return None
        table = np.frombuffer(packed, self._packed, offset=start)
        return [table[key]["value"].astype(float) for key in (*self._keys, "bbox")]


_DETECTIONS = _PlainRecords(Detection, ("score", float))
_ANNOTATIONS = _PlainRecords(Annotation, ("iscrowd", float, 0.0))


def read_plain_records(chunk: bytes, request: Request) -> Listing | None:
    """None if the chunk needs the general reader."""
    if request.fields or request.stated_fields:
        return None
    if request.floor is None:
        return _read_annotations(chunk)
    if (columns := _DETECTIONS.read_columns(chunk)) is None:
        return None
    image, label, score, values = columns
    return _list_boxes(image, label, values, score, score >= request.floor)


def _read_annotations(chunk: bytes) -> Listing | None:
    if (columns := _ANNOTATIONS.read_columns(chunk)) is None:
        return None
    image, label, crowd, values = columns
    is_crowd = crowd == 1
    may_have_masks = np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("{")) > len(image)
    if may_have_masks or (crowd != is_crowd).any():
        return None
    listing = _list_boxes(image, label, values, None, np.ones(len(image), bool))
    if listing is None:
        return None
    regions = replace(listing.boxes, is_crowd=crowd)[is_crowd]
    return replace(listing, boxes=listing.boxes[~is_crowd], regions=regions)


def _list_boxes(
    image: Floats, label: Floats, values: Floats, score: Floats | None, is_kept: Mask
) -> Listing | None:
    if not (_are_whole(image) and _are_whole(label)) or np.abs(values).max() > LARGEST_COORDINATE:
        return None
    # Images come from all records, so that how they are joined does not depend on the floor.
    images, image_of_record = factorise_numbers(image.astype(np.int64))
    boxes = RawBoxes(values, image_of_record, label.astype(np.int64), score)[is_kept]
    classes, class_of_box = factorise_numbers(boxes.label)
    return Listing(
        replace(boxes, label=class_of_box),
        images.tolist(),
        classes.tolist(),
        total=len(image),
        scored=0 if score is None else len(image),
        regions=boxes[:0],
        rows=np.flatnonzero(is_kept),
    )


def _are_whole(ids: Floats) -> bool:
    return bool((ids == np.rint(ids)).all() and np.abs(ids).max() < _LARGEST_EXACT_ID)
