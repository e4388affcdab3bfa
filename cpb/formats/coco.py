"""COCO: results as a list or JSON Lines, and whole data sets (LVIS among them)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct, field

from cpb.arrays import factorised, looked_up, numbered
from cpb.boxes import Ints, Mask
from cpb.formats.chunks import raw_records
from cpb.formats.conventions import Convention
from cpb.formats.faults import bad_field
from cpb.formats.layout import Layout, edited, open_records
from cpb.formats.listing import (
    BoxReader,
    ClassKey,
    Fields,
    Id,
    Image,
    ImageKey,
    Listing,
    Quad,
    Record,
    Request,
    plain_id,
    scalar_fields,
    truth_value,
)
from cpb.settings import Settings
from cpb.text import folded

Flag = bool | int | float | str | None


class BoxRecord(Struct, gc=False):
    box: Quad = field(name="bbox")
    original: Quad | None = field(default=None, name="bbox_original")
    inner: Quad | None = field(default=None, name="bbox_inner")
    score: float | None = None
    score_original: float | None = None
    uncertainty: Any = None
    image_id: Id = None
    category_id: Id = None
    file_name: str | None = None
    category_name: str | None = None


class _Annotation(BoxRecord, gc=False):
    iscrowd: Flag = None
    ignore: Flag = None


class _ImageEntry(Struct, gc=False):
    id: int | float | str
    file_name: str | None = None
    im_name: str | None = None
    coco_url: str | None = None  # LVIS v1 has no file_name
    width: float | None = None
    height: float | None = None
    video_id: Id = None
    videoName: Id = None
    video_name: Id = None
    sequence: Id = None
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] | None = None


class _NamedEntry(Struct):
    id: int | float | str
    name: Id = None


class _Tables(Struct):
    images: list[_ImageEntry] | None = None
    categories: list[_NamedEntry] | None = None
    videos: list[_NamedEntry] | None = None


_read_detections = msgspec.json.Decoder(list[BoxRecord]).decode
_read_annotations = msgspec.json.Decoder(list[_Annotation]).decode


class Results(Layout):
    """Records that each hold one box."""

    name = "COCO results"

    def convention(self, settings: Settings) -> Convention:
        return Convention(settings.box_format or "xywh", normalised=settings.normalised)

    def parse(self, chunk: bytes, request: Request) -> list[Any]:
        return (_read_annotations if request.floor is None else _read_detections)(chunk)

    def read(self, chunk: bytes, request: Request) -> Listing:
        records = self.parse(chunk, request)
        reader = BoxReader(records, request, self.box_key, "[{}]".format)
        # Images come from all records, so that how they are joined does not depend on the floor.
        every_image = _image_keys(records)
        images = numbered(every_image)
        if None in images and request.needs_images:
            raise bad_field(f"[{every_image.index(None)}].image_id", "the box names no image")
        kept = reader.records
        image = looked_up(images, every_image if kept is records else _image_keys(kept))
        every_class: list[ClassKey] = [
            (r.category_name, r.category_id) if r.category_name else r.category_id for r in kept
        ]
        classes, label = factorised(every_class)
        if None in classes:
            reader.require(every_class, "category_id", "the box names no class")
        tags, tag = _tags(chunk, request.fields) if request.fields else ([], None)
        is_region = np.zeros(len(kept), bool)
        if request.floor is None:
            is_region |= _flags([r.iscrowd for r in kept], "iscrowd")
            is_region |= _flags([r.ignore for r in kept], "ignore")
        boxes = reader.boxes(image, label, tag)
        return Listing(
            boxes[~is_region],
            list(images),
            classes,
            reader.total,
            reader.scored,
            boxes[is_region],
            tags=tags,
            rows=reader.rows,
        )

    def record_images(self, chunk: bytes) -> list[ImageKey]:
        return _image_keys(self.parse(chunk, Request(floor=0)))

    def edit(
        self, chunk: bytes, kept: Mask, changed: Mask, change: Callable[[list[Record]], None]
    ) -> list[Any]:
        return edited(list(compress(raw_records(chunk), kept.tobytes())), changed[kept], change)


class DataSet(Results):
    """Annotations with tables of their images and categories."""

    name = "COCO data set"

    def __init__(self, envelope: dict[str, Raw]) -> None:
        entries = {
            k: msgspec.json.decode(envelope[k]) for k in _Tables.__struct_fields__ if k in envelope
        }
        tables = msgspec.convert(entries, _Tables, strict=False)  # converters write "width": "500"
        self.lists_images = tables.images is not None
        videos = {plain_id(video.id): video.name for video in tables.videos or []}
        self.entries = [
            _image(entry, fields, videos)
            for entry, fields in zip(tables.images or [], entries.get("images") or [])
        ]
        self.images = {image.key[2]: image for image in self.entries}
        _check_distinct([image.key for image in self.entries], len(self.images), "images")
        categories = [
            (str(plain_id(c.id) if c.name in (None, "") else c.name), plain_id(c.id))
            for c in tables.categories or []
        ]
        self.categories = {key[1]: key for key in categories}
        _check_distinct(categories, len(self.categories), "categories")

    def named(self, listing: Listing) -> Listing:
        classes = [
            key if isinstance(key, tuple) else self.categories.get(plain_id(key), key)
            for key in listing.class_keys
        ]
        keys = self._named(listing.image_keys)
        images = [self.images[id] for id in map(_id_of, keys) if id in self.images]
        return replace(listing, image_keys=keys, class_keys=classes, images=images)

    def completed(self, listing: Listing) -> Listing:
        listing = self.named(listing)
        classes = [*listing.class_keys, *self.categories.values()]
        return replace(listing, class_keys=classes, images=list(self.images.values()))

    def record_images(self, chunk: bytes) -> list[ImageKey]:
        return self._named(super().record_images(chunk))

    def _named(self, keys: list[ImageKey]) -> list[ImageKey]:
        images = self.images
        ids = (key if type(key) is int else plain_id(_id_of(key)) for key in keys)
        return [images[id].key if id in images else key for id, key in zip(ids, keys)]


def _id_of(key: ImageKey) -> Id:
    return key[2] if isinstance(key, tuple) else key


def _image(entry: _ImageEntry, fields: Fields, videos: dict[Id, Id]) -> Image:
    video = entry.videoName or entry.video_name
    if not video and entry.video_id is not None:
        video = videos.get(plain_id(entry.video_id)) or entry.video_id
    elif not video:
        video = entry.sequence
    name = entry.file_name or entry.im_name or entry.coco_url
    key = (name, None if video in (None, "") else str(plain_id(video)), plain_id(entry.id))
    return Image(key, entry.width, entry.height, fields)


def _check_distinct(keys: Sequence[tuple[Any, ...]], distinct_ids: int, table: str) -> None:
    if distinct_ids == len(keys):
        return
    seen: dict[Id, tuple[Any, ...]] = {}
    for row, key in enumerate(keys):
        if seen.setdefault(key[-1], key) != key:
            problem = f"{key[0]!r} has the same id as {seen[key[-1]][0]!r}"
            raise bad_field(f".{table}[{row}].id", problem)


def _image_keys(records: list[Any]) -> list[ImageKey]:
    return [(r.file_name, None, r.image_id) if r.file_name else r.image_id for r in records]


def _flags(values: list[Flag], key: str) -> Mask | bool:
    meanings = {value: truth_value(value) for value in set(values)}
    if None in meanings.values():
        row = next(row for row, value in enumerate(values) if meanings[value] is None)
        raise bad_field(f"[{row}].{key}", f"{values[row]!r} is neither 0 nor 1")
    return any(meanings.values()) and np.fromiter(map(meanings.get, values), bool, len(values))


def _tags(chunk: bytes, wanted: frozenset[str]) -> tuple[list[Fields], Ints]:
    """The distinct values that annotations have in the `wanted` fields, and who has which."""
    records = open_records(chunk)
    keys = [key for key in set().union(*records) if key == "attributes" or folded(key) in wanted]
    columns = [[bytes(record.get(key, b"null")) for record in records] for key in keys]
    distinct, tag = factorised(list(zip(*columns)) if keys else [()] * len(records))
    entries = (dict(zip(keys, map(msgspec.json.decode, values))) for values in distinct)
    return [scalar_fields(entry) for entry in entries], tag
