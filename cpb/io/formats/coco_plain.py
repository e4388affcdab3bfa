"""The usual large input, read without a Python step for each record: bare COCO results.

Anything else, and any fault, is left to the general reader in `coco.py`.
"""

import msgspec
import numpy as np
from msgspec import Struct

from cpb.data.boxes import RawBoxes, Sides
from cpb.data.keys import Id
from cpb.data.validation import LARGEST_COORDINATE
from cpb.io.listing import Listing
from cpb.support.arrays import Floats, Ints

_LARGEST_EXACT_ID = 2.0**52


class _BareResult(Struct, forbid_unknown_fields=True, gc=False):
    image_id: float
    category_id: float
    score: float
    bbox: Sides


_decode = msgspec.json.Decoder(list[_BareResult]).decode
# In MessagePack these records all have one length: a key's text, then nine bytes for each float.
_FLOAT = np.dtype([("head", "u1"), ("value", ">f8")])
_PACKED = np.dtype(
    [
        *(("before image", "V10"), ("image", _FLOAT), ("before class", "V12"), ("class", _FLOAT)),
        *(("before score", "V6"), ("score", _FLOAT), ("before box", "V6"), ("box", _FLOAT, 4)),
    ]
)


def read_bare_results(chunk: bytes, floor: float) -> Listing | None:
    """None unless every record has just two whole ids, a score and a box."""
    try:
        records = _decode(chunk)
    except msgspec.DecodeError:
        return None
    packed = msgspec.msgpack.encode(records)
    table = np.frombuffer(packed, _PACKED, offset=len(packed) - len(records) * _PACKED.itemsize)
    image, label, score = (table[key]["value"].astype(float) for key in ("image", "class", "score"))
    rows = np.flatnonzero(score >= floor)
    values = table["box"]["value"].astype(float).take(rows, axis=0)
    if not (len(rows) and _are_whole(image) and _are_whole(label)):
        return None
    if np.abs(values).max() > LARGEST_COORDINATE:
        return None
    # Images come from all records, so that how they are joined does not depend on the floor.
    (images, image_of_record), (classes, class_of_box) = _factorise(image), _factorise(label[rows])
    boxes = RawBoxes(values, image_of_record[rows], class_of_box, score[rows])
    return Listing(boxes, [*images], [*classes], len(records), len(records), boxes[:0], rows=rows)


def _are_whole(ids: Floats) -> bool:
    return bool(((ids == np.rint(ids)) & (np.abs(ids) < _LARGEST_EXACT_ID)).all())


def _factorise(ids: Floats) -> tuple[list[Id], Ints]:
    """The distinct ids in the order in which they appear, and each one's place among them."""
    distinct, first, place = np.unique(ids, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return distinct[order].astype(np.int64).tolist(), np.argsort(order)[place]
