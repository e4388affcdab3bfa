"""COCO: results as a list or JSON Lines, and whole data sets (LVIS and TAO among them)."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from itertools import compress
from typing import Any

import numpy as np
from msgspec import UNSET, Raw

from cpb.data.keys import ClassKey, Fields, Id, ImageKey, as_flag, plain_id, scalar_fields
from cpb.io.conventions import Convention, TruthRules
from cpb.io.formats.coco_plain import read_plain_records
from cpb.io.formats.coco_records import (
    NULL,
    Attributes,
    Parsed,
    change_upright,
    parse_records,
    read_annotations,
    read_detections,
    rotations,
)
from cpb.io.formats.coco_tables import Tables
from cpb.io.formats.json.box_reader import BoxReader
from cpb.io.formats.json.decoding import Record, decode_value, open_records, raw_records
from cpb.io.formats.json.faults import bad_field
from cpb.io.formats.json.layout import Layout, edit_records
from cpb.io.formats.outlines import is_mask
from cpb.io.listing import Listing, Request, Traits
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Ints, Mask, factorise, look_up, number_distinct
from cpb.support.text import counted, fold_name

# About 1% of COCO's own annotations are crowds. A share like this one has another cause.
_SUSPECT_CROWD_SHARE = 0.25
_LEAST_MASKS_TO_JUDGE = 10


class _Mask(Enum):
    UNMARKED = auto()  # not marked as a crowd
    FROM_CVAT = auto()  # marked as a crowd, and with the attributes that CVAT writes


class Results(Layout):
    """Records that each hold one box."""

    traits = Traits("COCO results")
    image_field, class_field = "image_id", "category_id"

    def convention(self, settings: ReadingSettings) -> Convention:
        return Convention(settings.box_format or "xywh", normalised=settings.normalised)

    def parse(self, chunk: bytes, request: Request) -> Parsed:
        return parse_records(chunk, read_annotations if request.floor is None else read_detections)

    def read(self, chunk: bytes, request: Request) -> Listing:
        if self.traits.has_ids and (listing := read_plain_records(chunk, request)):
            return listing
        records, boxless, outlined = self.parse(chunk, request)
        reader = BoxReader(records, request, self.box_key, "[{}]".format, boxless=boxless)
        # Images come from all records, so that how they are joined does not depend on the floor.
        every_image = _image_keys(records)
        images = number_distinct(every_image)
        if None in images and request.needs_images:
            raise bad_field(
                f"[{every_image.index(None)}].{self.image_field}", "the box names no image"
            )
        kept = reader.records
        image = look_up(images, every_image if kept is records else _image_keys(kept))
        every_class: list[ClassKey] = [
            (r.category_name, r.category_id) if r.category_name else r.category_id for r in kept
        ]
        classes, label = factorise(every_class)
        if None in classes:
            reader.require(every_class, self.class_field, "the box names no class")
        tags, tag = _tags(chunk, request.fields, reader.rows) if request.fields else ([], None)
        boxes = replace(
            reader.with_stated_fields(
                reader.boxes(image, label, tag), request, lambda: open_records(chunk)
            ),
            rotation=rotations(kept),
            from_outline=np.isin(reader.rows, outlined).astype(float) if outlined else None,
        )
        listing = Listing(
            boxes,
            list(images),
            classes,
            reader.total,
            reader.scored,
            boxes[:0],
            tags=tags,
            rows=reader.rows,
            without_box=len(boxless),
        )
        return _separate_regions(listing, reader) if request.floor is None else listing

    def record_images(self, chunk: bytes) -> list[ImageKey]:
        return _image_keys(self.parse(chunk, Request(floor=0)).records)

    def edit(
        self, chunk: bytes, kept: Mask, changed: Mask, change: Callable[[list[Record]], None]
    ) -> list[Any]:
        records = list(compress(raw_records(chunk), kept.tobytes()))
        return edit_records(records, changed[kept], lambda opened: change_upright(opened, change))


class DataSet(Results):
    """Annotations with tables of their images and categories."""

    def __init__(self, envelope: dict[str, Raw]) -> None:
        tables = Tables(envelope)
        self.traits = Traits("COCO data set", tables.lists_images, truth_rules=_truth_rules)
        self.entries = tables.image_entries
        self.images, self.categories = tables.images, tables.categories

    def without_tables(self) -> Layout:
        return Results()

    def with_names(self, listing: Listing) -> Listing:
        classes = [
            key if isinstance(key, tuple) else self.categories.get(plain_id(key), key)
            for key in listing.class_keys
        ]
        keys = self._full_keys(listing.image_keys)
        images = [self.images[id] for id in map(_id_of, keys) if id in self.images]
        return replace(listing, image_keys=keys, class_keys=classes, images=images)

    def with_all_tables(self, listing: Listing) -> Listing:
        listing = self.with_names(listing)
        classes = [*listing.class_keys, *self.categories.values()]
        return replace(listing, class_keys=classes, images=list(self.images.values()))

    def record_images(self, chunk: bytes) -> list[ImageKey]:
        return self._full_keys(super().record_images(chunk))

    def _full_keys(self, keys: list[ImageKey]) -> list[ImageKey]:
        images = self.images
        ids = (key if type(key) is int else plain_id(_id_of(key)) for key in keys)
        return [images[id].key if id in images else key for id, key in zip(ids, keys)]


def _truth_rules(listing: Listing) -> TruthRules:
    """CVAT marks every mask as a crowd, since COCO itself uses masks for crowds alone."""
    masks, clues = len(listing.crowd_masks or ()), listing.clues
    are_many = masks > _SUSPECT_CROWD_SHARE * listing.total
    are_all_marked = are_many and masks >= _LEAST_MASKS_TO_JUDGE and not clues[_Mask.UNMARKED]
    found = f"has {counted(masks, 'mask')} marked as a crowd (iscrowd 1)"
    if clues[_Mask.FROM_CVAT] or are_all_marked:
        return TruthRules(
            crowd_masks_are_objects=True,
            note=f"{found}, as CVAT marks every mask. They are read as objects. Give a real "
            "crowd the field ignore: 1.",
        )
    if are_many:
        return TruthRules(
            note=f"{found}. They are read as ignore regions. If they are single objects, "
            "set iscrowd to 0."
        )
    return TruthRules()


def _id_of(key: ImageKey) -> Id:
    return key[2] if isinstance(key, tuple) else key


def _image_keys(records: list[Any]) -> list[ImageKey]:
    return [(r.file_name, None, r.image_id) if r.file_name else r.image_id for r in records]


def _separate_regions(listing: Listing, reader: BoxReader) -> Listing:
    """Take the ignore regions and the masks that are marked as crowds out of the boxes."""
    records = reader.records
    is_crowd = _flags([r.iscrowd for r in records], "iscrowd", reader)
    is_ignored = _flags([r.ignore for r in records], "ignore", reader)
    has_mask = np.zeros(len(records), bool)
    has_mask[
        [
            at
            for at, r in enumerate(records)
            if r.segmentation is not NULL and is_mask(r.segmentation)
        ]
    ] = True
    is_crowd_mask = is_crowd & has_mask & ~is_ignored
    attributes = (records[row].attributes for row in np.flatnonzero(is_crowd_mask).tolist())
    clues = Counter[Enum]()
    clues[_Mask.UNMARKED] = int((has_mask & ~is_crowd).sum())
    clues[_Mask.FROM_CVAT] = sum(
        isinstance(one, Attributes) and one.occluded is not UNSET for one in attributes
    )
    boxes = listing.boxes
    marked = replace(boxes, is_crowd=is_crowd.astype(float))
    return replace(
        listing,
        boxes=boxes[~(is_crowd | is_ignored)],
        regions=marked[(is_crowd | is_ignored) & ~is_crowd_mask],
        crowd_masks=marked[is_crowd_mask] if is_crowd_mask.any() else None,
        clues=clues,
    )


def _flags(values: list[Any], key: str, reader: BoxReader) -> Mask:
    meanings = {value: as_flag(value) for value in set(values)}
    if None in meanings.values():
        odd = next(value for value in values if meanings[value] is None)
        reader.require([meanings[value] for value in values], key, f"{odd!r} is neither 0 nor 1")
    if not any(meanings.values()):
        return np.zeros(len(values), bool)
    return np.fromiter(map(meanings.get, values), bool, len(values))


def _tags(chunk: bytes, wanted: frozenset[str], rows: Ints) -> tuple[list[Fields], Ints]:
    """The distinct values that annotations have in the `wanted` fields, and who has which."""
    records = open_records(chunk)
    keys = [key for key in set().union(*records) if key == "attributes" or fold_name(key) in wanted]
    columns = [[bytes(record.get(key, b"null")) for record in records] for key in keys]
    distinct, tag = factorise(list(zip(*columns)) if keys else [()] * len(records))
    entries = (dict(zip(keys, map(decode_value, values))) for values in distinct)
    return [scalar_fields(entry) for entry in entries], tag[rows]
