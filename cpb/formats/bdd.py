"""BDD100K and Scalabel: frames with labels, and the old flat submission."""

import re
from collections.abc import Callable
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct, field

from cpb.arrays import factorised
from cpb.boxes import Floats, Mask
from cpb.formats.coco import Results
from cpb.formats.conventions import Convention
from cpb.formats.faults import bad_field
from cpb.formats.layout import Layout, edited, open_records
from cpb.formats.listing import (
    BoxReader,
    Fields,
    Id,
    Image,
    ImageKey,
    Listing,
    Quad,
    Record,
    Request,
    scalar_fields,
    truth_value,
)
from cpb.settings import Settings
from cpb.text import folded

DEFAULT_SIZE = (1280.0, 720.0)
IGNORE_REGIONS = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
_BOX_KEY = re.compile(rb'"(box2d|b?box(?:es)?|bounding_box)"\s*:\s*[\[{]')
_LABEL_LISTS = ("labels", "objects")


class _Box2d(Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class _Label(Struct, gc=False):
    category: Id = None
    box: _Box2d | None = field(default=None, name="box2d")
    original: _Box2d | None = field(default=None, name="box2d_original")
    inner: _Box2d | None = field(default=None, name="box2d_inner")
    score: float | None = None
    score_original: float | None = None
    uncertainty: Any = None
    attributes: Raw = Raw(b"null")


class _Size(Struct, gc=False):
    width: float | None = None
    height: float | None = None


class _Frame(Struct, gc=False):
    name: Id = None
    url: str | None = None
    videoName: Id = None
    video_name: Id = None
    attributes: Fields | None = None
    size: _Size | None = None
    labels: list[_Label] | None = None
    objects: list[_Label] | None = None

    @property
    def every_label(self) -> list[_Label]:
        return self.labels or self.objects or []


class _Config(Struct):
    imageSize: _Size | None = None


class _Outside(_Frame, gc=False):
    """What stands beside `frames`: Scalabel's config, or the name of a one-image file."""

    config: _Config | None = None


class _FlatRecord(Struct, gc=False):
    box: Quad = field(name="bbox")
    file_name: str = field(name="name")
    category_name: str = field(name="category")
    original: Quad | None = field(default=None, name="bbox_original")
    inner: Quad | None = field(default=None, name="bbox_inner")
    score: float | None = None
    score_original: float | None = None
    uncertainty: Any = None

    image_id = category_id = iscrowd = ignore = None


_read_frames = msgspec.json.Decoder(list[_Frame]).decode
_read_labels = msgspec.json.Decoder(list[Raw] | None).decode
_read_flat = msgspec.json.Decoder(list[_FlatRecord]).decode


def fit_default_size(corners: Floats) -> bool:
    """Boxes that reach well past 1280 x 720 are from another camera."""
    return all(corners[:, 2 + axis].max(initial=0) <= 1.1 * DEFAULT_SIZE[axis] for axis in (0, 1))


def _corners(settings: Settings) -> Convention:
    return Convention("xyxy", inclusive=not settings.normalised, normalised=settings.normalised)


class Flat(Results):
    name = "BDD100K flat submission"
    is_bdd = True

    def convention(self, settings: Settings) -> Convention:
        return _corners(settings)

    def parse(self, chunk: bytes, request: Request) -> list[Any]:
        return _read_flat(chunk)


class Frames(Layout):
    name = "BDD100K frames"
    box_key = "box2d"
    is_bdd = lists_images = True

    def __init__(self, envelope: dict[str, Raw] | None = None) -> None:
        outside = {key: value for key, value in (envelope or {}).items() if key != "frames"}
        self._outside = msgspec.json.decode(msgspec.json.encode(outside), type=_Outside)

    def convention(self, settings: Settings) -> Convention:
        return _corners(settings)

    def read(self, chunk: bytes, request: Request) -> Listing:
        frames = _read_frames(chunk)
        per_frame = [[b for b in frame.every_label if b.box is not None] for frame in frames]
        labels = [label for some in per_frame for label in some]
        if not labels and (foreign := _BOX_KEY.search(chunk)):
            problem = f"the boxes are under {foreign[1].decode()!r}, and not as `labels[].box2d`"
            raise bad_field("", problem)
        reader = BoxReader(
            labels, request, self.box_key, lambda row: _place(frames, labels[row]), _quads
        )
        categories = [label.category for label in reader.records]
        names, label = factorised(categories)
        if None in names or "" in names:
            reader.require(
                [None if c == "" else c for c in categories], "category", "the box names no class"
            )

        tags: list[Fields] = []
        tag, is_region = None, np.zeros(len(label), bool)
        if request.floor is None:
            texts, tag = factorised([bytes(label.attributes) for label in labels])
            tags = [scalar_fields({"attributes": msgspec.json.decode(text)}) for text in texts]
            is_region = np.array([_is_crowd(fields) for fields in tags], bool)[tag]
            is_region |= np.array([folded(str(n)) in IGNORE_REGIONS for n in names], bool)[label]
            names = [IGNORE_REGIONS.get(folded(str(name)), name) for name in names]
        images = self._images(frames)
        if request.fields:
            _add_frame_fields(images, chunk, request.fields)
        else:
            tags, tag = [], None
        frame = np.repeat(np.arange(len(frames)), [len(some) for some in per_frame])[reader.rows]
        boxes = reader.boxes(frame, label, tag)
        return Listing(
            boxes[~is_region],
            [image.key for image in images],
            [(name, None) if isinstance(name, str) else name for name in names],
            reader.total,
            reader.scored,
            boxes[is_region],
            images,
            tags,
            reader.rows,
        )

    def record_images(self, chunk: bytes) -> list[ImageKey]:
        return [image.key for image in self._images(_read_frames(chunk))]

    def edit(
        self, chunk: bytes, kept: Mask, changed: Mask, change: Callable[[list[Record]], None]
    ) -> list[Any]:
        frames: list[Record] = open_records(chunk)
        lists = []
        for frame in frames:
            for key in _LABEL_LISTS:
                if key in frame and (found := _read_labels(frame[key])):
                    lists.append((frame, key, found))
                    break
        labels = [label for *_, found in lists for label in found]
        stays, changes = kept, changed
        if len(labels) > len(kept):  # lanes and the like are not boxes, and always stay
            parsed = (label for frame in _read_frames(chunk) for label in frame.every_label)
            is_box = np.array([label.box is not None for label in parsed])
            stays, changes = ~is_box, np.zeros(len(labels), bool)
            stays[is_box], changes[is_box] = kept, changed
        labels, flags, start = edited(labels, changes, change), stays.tobytes(), 0
        for frame, key, found in lists:
            own = slice(start, start + len(found))
            frame[key], start = list(compress(labels[own], flags[own])), own.stop
        return frames

    def box_values(self, values: Floats) -> list[Any]:
        return list(map(_Box2d, *values.T.tolist()))

    def _images(self, frames: list[_Frame]) -> list[Image]:
        outside, images = self._outside, []
        shared_size = outside.config and outside.config.imageSize
        for number, frame in enumerate(frames):
            name = next(
                (n for n in (frame.name, frame.url, outside.name) if n not in (None, "")), None
            )
            if name is None:
                raise bad_field(f"[{number}].name", "the frame has no name")
            video = frame.videoName or frame.video_name or outside.videoName
            size = shared_size or frame.size or _Size()
            key = (str(name), str(video) if video else None, None)
            fields = frame.attributes or outside.attributes or {}
            images.append(Image(key, size.width, size.height, fields))
        return images


def _place(frames: list[_Frame], label: _Label) -> str:
    return next(
        f"[{number}].{'labels' if frame.labels else 'objects'}[{at}]"
        for number, frame in enumerate(frames)
        for at, other in enumerate(frame.every_label)
        if other is label
    )


def _add_frame_fields(images: list[Image], chunk: bytes, wanted: frozenset[str]) -> None:
    """Fields that stand beside a frame's `attributes`, not in them."""
    for image, entry in zip(images, open_records(chunk)):
        own = {key: msgspec.json.decode(entry[key]) for key in entry if folded(key) in wanted}
        image.fields = own | image.fields


def _quads(boxes: list[_Box2d]) -> list[Quad]:
    return [(box.x1, box.y1, box.x2, box.y2) for box in boxes]


def _is_crowd(attributes: Fields) -> bool:
    flags = (value for key, value in attributes.items() if folded(key) in ("crowd", "ignored"))
    return any(map(truth_value, flags))
