"""The tables of a COCO data set: images, videos and categories."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from cpb.data.keys import Id, plain_id
from cpb.io.formats.json.decoding import decode_value
from cpb.io.formats.json.faults import bad_field
from cpb.io.listing import ClassLists, Image


class _Entry(Struct, gc=False):
    id: int | float | str
    name: Any = None
    # LVIS has these on its images, and TAO on its videos.
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] | None = None


class _ImageEntry(_Entry, gc=False):
    file_name: str | None = None
    im_name: str | None = None
    coco_url: str | None = None  # LVIS v1 has no file_name
    width: float | None = None
    height: float | None = None
    video_id: Id = None
    videoName: Id = None
    video_name: Id = None
    sequence: Id = None
    video: Any = None
    sid: Any = None  # Argoverse-HD: a place in `sequences`


class _Category(Struct):
    id: int | float | str
    name: Id = None
    merged: Any = None  # TAO: the categories that count as this one


class _Tables(Struct):
    images: list[_ImageEntry] | None = None
    categories: list[_Category] | None = None
    videos: list[_Entry] | None = None
    sequences: Any = None


class Tables:
    def __init__(self, envelope: dict[str, Raw]) -> None:
        entries = {k: decode_value(envelope[k]) for k in _Tables.__struct_fields__ if k in envelope}
        tables = msgspec.convert(entries, _Tables, strict=False)  # converters write "width": "500"
        self._videos = {plain_id(video.id): video for video in tables.videos or []}
        sequences = tables.sequences if isinstance(tables.sequences, list) else []
        self._sequences: dict[Id, Any] = dict(enumerate(sequences))
        self.lists_images = tables.images is not None
        self.image_entries = [
            Image(self._key(entry), entry.width, entry.height, fields, self._class_lists(entry))
            for entry, fields in zip(tables.images or [], entries.get("images") or [])
        ]
        self.images = {image.key[2]: image for image in self.image_entries}
        _check_distinct([image.key for image in self.image_entries], len(self.images), "images")
        self.categories = _categories(tables.categories or [])

    def _key(self, entry: _ImageEntry) -> tuple[str | None, str | None, Id]:
        name = entry.file_name or entry.im_name or entry.coco_url
        if not name and isinstance(entry.name, str):
            name = entry.name
        video = self._video(entry)
        return name, None if video in (None, "") else str(plain_id(video)), plain_id(entry.id)

    def _video(self, entry: _ImageEntry) -> Id:
        if name := entry.videoName or entry.video_name:
            return name
        if entry.video_id is not None:
            video = self._videos.get(plain_id(entry.video_id))
            return (video and _as_id(video.name)) or entry.video_id
        if entry.sequence is not None:
            return entry.sequence
        if entry.sid is not None:
            place = plain_id(_as_id(entry.sid))
            return _as_id(self._sequences.get(place)) or place
        return _as_id(entry.video)

    def _class_lists(self, image: _ImageEntry) -> ClassLists | None:
        source: _Entry | None = image
        if image.neg_category_ids is None and self._videos:
            source = self._videos.get(plain_id(image.video_id))
        if source is None or source.neg_category_ids is None:
            return None
        incomplete = source.not_exhaustive_category_ids or []
        return ClassLists(source.neg_category_ids, incomplete, is_of_video=source is not image)


def _as_id(value: Any) -> Id:
    return value if type(value) in (int, float, str) else None


def _categories(entries: list[_Category]) -> dict[Id, tuple[str, Id]]:
    """The class key of each id."""
    keys = [
        (str(plain_id(c.id) if c.name in (None, "") else c.name), plain_id(c.id)) for c in entries
    ]
    categories = {key[1]: key for key in keys}
    _check_distinct(keys, len(categories), "categories")
    for entry, (name, _) in zip(entries, keys):
        for member in entry.merged if isinstance(entry.merged, list) else []:
            id = plain_id(_as_id(member.get("id") if isinstance(member, dict) else member))
            if id is not None:
                categories[id] = (name, id)
    return categories


def _check_distinct(keys: Sequence[tuple[Any, ...]], distinct_ids: int, table: str) -> None:
    if distinct_ids == len(keys):
        return
    seen: dict[Id, tuple[Any, ...]] = {}
    for row, key in enumerate(keys):
        if seen.setdefault(key[-1], key) != key:
            problem = f"{key[0]!r} has the same id as {seen[key[-1]][0]!r}"
            raise bad_field(f".{table}[{row}].id", problem)
