"""BDD100K and Scalabel: frames with labels, and the old flat submission."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct, field

from cpb.data.boxes import Sides
from cpb.data.keys import Fields, Id, ImageKey, as_flag, frame_id, scalar_fields
from cpb.io.conventions import Convention
from cpb.io.formats import bdd_rules
from cpb.io.formats.coco import Results
from cpb.io.formats.coco_records import NULL, Parsed, is_blank_box, parse_records
from cpb.io.formats.json.box_reader import BoxReader
from cpb.io.formats.json.decoding import (
    Record,
    decode_value,
    open_record,
    open_records,
    raw_records,
    value_decoder,
)
from cpb.io.formats.json.faults import bad_field
from cpb.io.formats.json.layout import Layout, edit_records
from cpb.io.listing import Image, Listing, Request, Traits
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Mask, factorise
from cpb.support.text import fold_name

_BOX_KEY = re.compile(rb'"(box2d|b?box(?:es)?|bounding_box)"\s*:\s*[\[{]\s*[^\s\]}]')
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
    attributes: Raw = NULL


class _Size(Struct, gc=False):
    width: float | None = None
    height: float | None = None


class _Frame(Struct, gc=False):
    name: Id = None
    url: str | None = None
    videoName: Id = None
    video_name: Id = None
    frameIndex: Id = None
    frame_index: Id = None
    attributes: Fields | None = None
    size: _Size | None = None
    labels: list[_Label] | None = None
    objects: list[_Label] | None = None

    @property
    def every_label(self) -> list[_Label]:
        return self.labels or self.objects or []


class _Config(Struct):
    imageSize: _Size | None = None
    categories: Any = None


class _Outside(_Frame, gc=False):
    """What stands beside `frames`: Scalabel's config, or the name of a one-image file."""

    config: _Config | None = None


class _FlatRecord(Struct, gc=False):
    box: Sides = field(name="bbox")
    file_name: str = field(name="name")
    category_name: str = field(name="category")
    original: Sides | None = field(default=None, name="bbox_original")
    inner: Sides | None = field(default=None, name="bbox_inner")
    score: float | None = None
    score_original: float | None = None
    uncertainty: Any = None

    image_id = category_id = iscrowd = ignore = attributes = None
    segmentation = NULL


class _MaybeBoxlessFlatRecord(_FlatRecord, gc=False, kw_only=True):
    box: Any = field(default=None, name="bbox")


_read_frames = value_decoder(list[_Frame])
_read_outside = value_decoder(_Outside)
_read_flat = value_decoder(list[_FlatRecord])
_read_maybe_boxless_flat = value_decoder(list[_MaybeBoxlessFlatRecord])
_BLANK_BOX = _Box2d(0.0, 0.0, 0.0, 0.0)  # stands for a `box2d` without coordinates


def _convention(settings: ReadingSettings) -> Convention:
    normalised = settings.normalised
    return Convention(
        "xyxy",
        inclusive=not normalised,
        normalised=normalised,
        is_fixed=True,
        default_size=bdd_rules.DEFAULT_SIZE,
    )


class Flat(Results):
    traits = Traits("BDD100K flat submission", has_ids=False, has_synonyms=True)
    image_field, class_field = "name", "category"

    def convention(self, settings: ReadingSettings) -> Convention:
        return _convention(settings)

    def parse(self, chunk: bytes, request: Request) -> Parsed:
        return parse_records(chunk, _read_flat, _read_maybe_boxless_flat)


class Frames(Layout):
    traits = Traits(
        "BDD100K frames",
        lists_images=True,
        has_ids=False,
        has_synonyms=True,
        orders_to_try=("xyxy",),
        truth_rules=bdd_rules.truth_rules,
    )
    box_key = "box2d"

    def __init__(self, envelope: dict[str, Raw] | None = None) -> None:
        outside = {key: value for key, value in (envelope or {}).items() if key != "frames"}
        self._outside = _read_outside(msgspec.json.encode(outside))

    def convention(self, settings: ReadingSettings) -> Convention:
        return _convention(settings)

    def read(self, chunk: bytes, request: Request) -> Listing:
        frames, has_blank_boxes = _parse_frames(chunk)
        per_frame = [[b for b in frame.every_label if b.box is not None] for frame in frames]
        labels = [label for some in per_frame for label in some]
        if not labels:
            _refuse_boxes_elsewhere(chunk)
        boxless = []
        if has_blank_boxes:
            boxless = [row for row, label in enumerate(labels) if label.box is _BLANK_BOX]
        reader = BoxReader(
            labels,
            request,
            self.box_key,
            lambda row: _place(frames, labels[row]),
            _as_sides,
            boxless,
        )
        categories = [label.category for label in reader.records]
        names, label = factorise(categories)
        if None in names or "" in names:
            reader.require(
                [None if c == "" else c for c in categories], "category", "the box names no class"
            )

        tags: list[Fields] = []
        tag, is_region = None, np.zeros(len(label), bool)
        if request.floor is None:
            texts, tag = factorise([bytes(label.attributes) for label in reader.records])
            tags = [scalar_fields({"attributes": decode_value(text)}) for text in texts]
            is_region = np.array([_is_crowd(fields) for fields in tags], bool)[tag]
        images = self._images(frames)
        if request.fields:
            _add_frame_fields(images, chunk, request.fields)
        else:
            tags, tag = [], None
        keys, key_of_frame = factorise([image.key for image in images])
        frame = np.repeat(key_of_frame, [len(some) for some in per_frame])[reader.rows]
        boxes = reader.with_stated_fields(
            reader.boxes(frame, label, tag), request, lambda: _open_boxes(chunk, frames)
        )
        return Listing(
            boxes[~is_region],
            list(keys),
            [(name, None) if isinstance(name, str) else name for name in names],
            reader.total,
            reader.scored,
            boxes[is_region],
            images,
            tags,
            reader.rows,
            without_box=len(boxless),
        )

    def with_all_tables(self, listing: Listing) -> Listing:
        config = self._outside.config
        declared = list(_declared_classes(config.categories)) if config else []
        classes = [*listing.class_keys, *((name, None) for name in declared)]
        return replace(listing, class_keys=classes, declared_classes=declared)

    def record_images(self, chunk: bytes) -> list[ImageKey]:
        return [image.key for image in self._images(_parse_frames(chunk)[0])]

    def edit(
        self, chunk: bytes, kept: Mask, changed: Mask, change: Callable[[list[Record]], None]
    ) -> list[Any]:
        frames: list[Record] = open_records(chunk)
        lists = []
        for frame in frames:
            for key in _LABEL_LISTS:
                if _is_list(frame.get(key, NULL)) and (found := raw_records(frame[key])):
                    lists.append((frame, key, found))
                    break
        labels = [label for *_, found in lists for label in found]
        stays, changes = kept, changed
        if len(labels) > len(kept):  # lanes and the like are not boxes, and always stay
            parsed = (label for frame in _parse_frames(chunk)[0] for label in frame.every_label)
            is_box = np.array([label.box is not None for label in parsed])
            stays, changes = ~is_box, np.zeros(len(labels), bool)
            stays[is_box], changes[is_box] = kept, changed
        labels, flags, start = edit_records(labels, changes, change), stays.tobytes(), 0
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
            index = frame.frame_index if frame.frameIndex is None else frame.frameIndex
            key = (str(name), str(video) if video else None, frame_id(index))
            fields = frame.attributes or outside.attributes or {}
            images.append(Image(key, size.width, size.height, fields))
        return images


def _parse_frames(chunk: bytes) -> tuple[list[_Frame], bool]:
    """The frames, and whether any label has `_BLANK_BOX`."""
    try:
        return _read_frames(chunk), False
    except msgspec.ValidationError:  # if a blank box is not the cause, it is raised again below
        entries, blank = decode_value(chunk), []
    for number, entry in enumerate(entries):
        key = "labels" if isinstance(entry, dict) and entry.get("labels") else "objects"
        labels = entry.get(key) if isinstance(entry, dict) else None
        for at, label in enumerate(labels if isinstance(labels, list) else []):
            box = label.get("box2d") if isinstance(label, dict) else None
            if box is not None and is_blank_box(box):
                label["box2d"] = None
                blank.append((number, at))
    frames = _read_frames(msgspec.json.encode(entries))
    for number, at in blank:
        frames[number].every_label[at].box = _BLANK_BOX
    return frames, True


def _open_boxes(chunk: bytes, frames: list[_Frame]) -> list[Record]:
    """Every label that has a box, with its attributes as if they were its own fields."""
    records = []
    for frame, entry in zip(frames, open_records(chunk)):
        opened = (
            open_records(entry["labels" if frame.labels else "objects"])
            if frame.every_label
            else []
        )
        for label, record in zip(frame.every_label, opened):
            if label.box is not None:
                has_attributes = bytes(label.attributes).startswith(b"{")
                records.append((open_record(label.attributes) if has_attributes else {}) | record)
    return records


def _refuse_boxes_elsewhere(chunk: bytes) -> None:
    """Frames without any `box2d` may be in another layout, which must not pass for empty."""
    for frame in open_records(chunk):
        frame.pop("attributes", None)
        if any(key in frame for key in _LABEL_LISTS):
            labels = (frame[key] for key in _LABEL_LISTS if _is_list(frame.get(key, NULL)))
            parts = [label for some in labels for label in open_records(some)]
        else:
            parts = [frame]
        for part in parts:
            part.pop("attributes", None)
            if foreign := _BOX_KEY.search(msgspec.json.encode(part)):
                key = foreign[1].decode()
                raise bad_field("", f"the boxes are under {key!r}, and not as `labels[].box2d`")


def _is_list(value: Raw) -> bool:
    return memoryview(value)[0] == ord("[")


def _declared_classes(categories: Any) -> Iterator[str]:
    """The classes in `config.categories`. An entry with `subcategories` is only a heading."""
    for entry in categories if isinstance(categories, list) else []:
        if isinstance(entry, dict) and entry.get("subcategories"):
            yield from _declared_classes(entry["subcategories"])
        elif isinstance(name := entry.get("name") if isinstance(entry, dict) else entry, str):
            yield name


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
        own = {key: decode_value(entry[key]) for key in entry if fold_name(key) in wanted}
        image.fields = own | image.fields


def _as_sides(boxes: list[_Box2d]) -> list[Sides]:
    return [(box.x1, box.y1, box.x2, box.y2) for box in boxes]


def _is_crowd(attributes: Fields) -> bool:
    flags = (value for key, value in attributes.items() if fold_name(key) in ("crowd", "ignored"))
    return any(map(as_flag, flags))
