"""COCO's `segmentation`: polygons, or a run-length mask."""

from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from cpb.data.boxes import Sides
from cpb.io.formats.json.decoding import decode_value
from cpb.support.arrays import Floats

_ImageSide = Annotated[int, Meta(ge=1, le=2**31 - 1)]
_RunLength = Annotated[int, Meta(ge=0, le=2**32 - 1)]
# Each character of compressed counts holds five bits and a flag: "P" to "o" say that more follow.
_CompressedCounts = Annotated[str, Meta(pattern=r"^(?:[P-o]{0,6}[0-O])*\Z")]


class _Mask(Struct):
    size: tuple[_ImageSide, _ImageSide]  # height, width
    counts: _CompressedCounts | list[_RunLength]


def is_mask(segmentation: Raw) -> bool:
    return memoryview(segmentation)[0] == ord("{")


def outline_box(segmentation: Raw) -> Sides | None:
    """The x, y, width and height of an outline; None if it is empty. ValueError if it is none."""
    outline = decode_value(segmentation)
    if not outline:
        return None
    if is_mask(segmentation):
        return _mask_box(msgspec.convert(outline, _Mask, strict=False))
    # The vertices give the exact extent. pycocotools would round it to whole pixels.
    points = _vertices(outline)
    if not len(points):
        return None
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return left, top, round(right - left, 10), round(bottom - top, 10)


def shows_true_extent(segmentation: Raw) -> bool:
    """Whether there is a mask, or a polygon that is more than an upright rectangle."""
    if is_mask(segmentation):
        return True
    try:
        points = _vertices(decode_value(segmentation) or [])
    except ValueError:
        return False
    return any(len(np.unique(coordinate)) > 2 for coordinate in points.T)


def _vertices(polygons: Any) -> Floats:
    try:
        parts = [np.ravel(np.array(part, float)) for part in polygons]
    except TypeError as error:
        raise ValueError(error) from None
    return np.concatenate([np.empty(0), *parts]).reshape(-1, 2)


def _mask_box(mask: _Mask) -> Sides | None:
    from pycocotools import mask as masks  # type: ignore[import-untyped]

    if not mask.counts:
        return None
    encoded: Any = {"size": list(mask.size), "counts": mask.counts}
    if isinstance(mask.counts, list):
        encoded = masks.frPyObjects(encoded, *mask.size)
    x, y, width, height = masks.toBbox(encoded).tolist()
    return x, y, width, height
