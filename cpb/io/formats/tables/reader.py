"""From the rows of a table to boxes, images and classes."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpb.data.boxes import RawBoxes
from cpb.data.keys import ClassKey, Fields, FullImageKey, Id, ImageKey, as_flag, plain_id
from cpb.data.validation import (
    InvalidValue,
    MissingScoreError,
    validate_coordinates,
    validate_scores,
)
from cpb.io.formats.tables.cells import Rows, is_text
from cpb.io.formats.tables.columns import INNER, ORIGINAL, missing_column
from cpb.io.listing import BoxFile, Image, Listing, Request, Traits
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Ints, Mask, factorise, map_rows
from cpb.support.errors import DataError

_NAMES_FILES = re.compile("name|file|path", re.I)
_REMEDY = "Mend or remove that row."
_VARIES = object()  # as an image's field: the rows of some image differ in it


def read_table(parts: Iterable[Rows], request: Request, settings: ReadingSettings) -> BoxFile:
    """A whole table, which may come in batches or in several files. There is at least one part."""
    files = (read_rows(rows, request, settings) for rows in parts)
    first = next(files)

    def listing_of(file: BoxFile) -> Listing:
        if file.convention != first.convention:
            raise DataError(
                f"{first.label} and {file.label} give their boxes in different columns. "
                "Keep one kind of table in the folder."
            )
        return file.listing

    listing = Listing.joined(map(listing_of, chain([first], files)))
    return replace(first, listing=replace(listing, images=_merge_images(listing.images)))


def _merge_images(entries: list[Image]) -> list[Image]:
    """Each image once. It keeps a field only if no image's rows differ in it, in any part."""
    images: dict[FullImageKey, Image] = {}
    of_boxes = set[str]()
    for entry in entries:
        image = images.setdefault(entry.key, entry)
        if (entry.width or 0) > 0:  # only some of an image's rows may give its size
            image.width, image.height = entry.width, entry.height
        for name, value in entry.fields.items():
            if value is _VARIES or image.fields.get(name, value) != value:
                of_boxes.add(name)
        if image is not entry:
            image.fields = image.fields | entry.fields
    for image in images.values() if of_boxes else ():
        image.fields = {name: value for name, value in image.fields.items() if name not in of_boxes}
    return list(images.values())


def read_rows(rows: Rows, request: Request, settings: ReadingSettings) -> BoxFile:
    columns = rows.columns
    keys, image = image_keys(rows, request)
    sides = [rows.numbers(name) for name in columns.box]
    has_box = ~np.logical_and.reduce([np.isnan(side) for side in sides])
    if request.is_truth:
        kept = np.flatnonzero(has_box)
        boxes = RawBoxes(_coordinates(rows, columns.box, sides, kept), _at(image, kept), kept)
    else:
        boxes, kept = _detections(rows, sides, has_box, image, request)
    class_keys, label, has_class = _class_keys(rows, kept, request.is_truth)
    boxes = replace(boxes, label=label)
    images = _images(rows, keys, image, request.is_truth)
    listing = Listing(
        boxes,
        [one.key for one in images] or keys,
        class_keys,
        total=len(rows),
        scored=len(rows),
        regions=boxes[:0],
        images=images,
        rows=kept,
        without_box=int((~has_box).sum()),
    )
    if request.is_truth:
        # A row without a box and a class is there to list an image that has no objects.
        without_box = int((~has_box & has_class).sum())
        listing = replace(listing, total=len(kept) + without_box, without_box=without_box)
        listing = _as_truth(listing, rows, kept, image, request.fields)
    has_ids = "image_id" in columns.name_of
    traits = Traits("a table", lists_images=request.is_truth, has_ids=has_ids)
    return BoxFile(rows.label, listing, columns.convention(settings), traits)


def image_keys(rows: Rows, request: Request) -> tuple[list[ImageKey], Ints]:
    """The table's images, and each row's place among them."""
    name_of = rows.columns.name_of
    named = rows.columns.named("image", "image_id")
    if not named and request.needs_images:
        raise missing_column(
            rows.label, rows.columns.header, "the image, such as file_name", "image=NAME"
        )
    cells, image = rows.distinct([name_of.get(role) for role in ("image", "video", "image_id")])
    holds_names = request.is_truth or bool(_NAMES_FILES.search(name_of.get("image", "")))

    def key_of(name: Id, video: Id, id: Id) -> ImageKey:
        name, id = plain_id(name), plain_id(id)
        if video is not None:  # numbers may start again in each video, so they are names
            own = id if name is None else name
            return None if own is None else (str(own), str(plain_id(video)), None)
        if name is None:
            return (None, None, id) if request.is_truth and id is not None else id
        is_id = isinstance(name, int) and id is None and not holds_names
        return name if is_id else (str(name), None, id)

    keys, place = factorise([key_of(*one) for one in cells])
    image = image if len(keys) == len(cells) else place[image]
    if None in keys and request.needs_images:
        row = int((image == keys.index(None)).argmax())
        raise DataError(f"{rows.place(row, named[0])}: the row names no image. {_REMEDY}")
    return keys, image


def _detections(
    rows: Rows, sides: list[Floats], has_box: Mask, image: Ints, request: Request
) -> tuple[RawBoxes, Ints]:
    """The detections from the floor up, as yet without their labels, and their rows."""
    columns = rows.columns
    if "score" not in columns.name_of:
        what = "the score, such as score or confidence"
        raise missing_column(rows.label, columns.header, what, "score=NAME", MissingScoreError)
    score_name = columns.name_of["score"]
    scores, shipped_score = rows.numbers(score_name), None
    if columns.beside([score_name], ORIGINAL):
        own = rows.numbers(score_name + ORIGINAL)
        shipped_score = np.where(np.isnan(own), np.nan, scores)
        scores = np.where(np.isnan(own), scores, own)
    try:
        validate_scores(scores, has_box)
    except InvalidValue as fault:
        raise fault.as_error(rows.place(fault.row, score_name), _REMEDY) from None
    assert request.floor is not None
    kept = np.flatnonzero(has_box & (scores >= request.floor))
    values, shipped, inner = _coordinates(rows, columns.box, sides, kept), None, None
    if originals := columns.beside(columns.box, ORIGINAL):
        own_sides = [rows.numbers(name) for name in originals]
        was_enlarged = ~np.isnan(own_sides[0][kept])
        if was_enlarged.any():
            shipped = np.where(was_enlarged[:, None], values, np.nan)
            values[was_enlarged] = _coordinates(rows, originals, own_sides, kept[was_enlarged])
            if inners := columns.beside(columns.box, INNER):
                inner = np.column_stack([rows.numbers(name)[kept] for name in inners])
    stated = [rows.numbers(name, strict=False)[kept] for name in columns.named("uncertainty")]
    boxes = RawBoxes(
        *(values, _at(image, kept), kept, _at(scores, kept)),
        shipped=shipped,
        shipped_inner=inner,
        shipped_score=None if shipped_score is None else shipped_score[kept],
        uncertainty=np.where(np.isfinite(stated[0]), stated[0], np.nan) if stated else None,
    )
    try:
        fields = request.stated_columns(lambda name: _stated_values(rows, name, kept))
    except InvalidValue as fault:
        place = f"{rows.label}, data row {rows.rows_before + kept[fault.row] + 1}"
        raise fault.as_error(place, _REMEDY) from None
    return replace(boxes, **fields), kept


def _at(column: NDArray[Any], kept: Ints) -> NDArray[Any]:
    """`column[kept]`, without a copy if all rows are kept."""
    return column if len(kept) == len(column) else column[kept]


def _stated_values(rows: Rows, field: str, kept: Ints) -> Any:
    """A field is a column of numbers or of lists, or four columns such as sigma_x_min."""
    names = rows.columns.of_stated_field(field)
    if not names:
        return [None] * len(kept)
    column = rows.table[names[0]]
    if len(names) == 1 and column.type.num_fields:  # lists, in Parquet or a data frame
        return column.take(kept).to_pylist()
    if len(names) == 1 and is_text(column):
        cells = column.take(kept).to_pylist()
        if any(cell.lstrip().startswith(("[", "{")) for cell in cells if cell):
            return [_parsed_cell(cell) for cell in cells]
    return np.column_stack([rows.numbers(name)[kept] for name in names])


def _parsed_cell(text: str | None) -> Any:
    try:
        return json.loads(text or "null")
    except ValueError:
        return text  # it is refused with the other faults of a field


def _coordinates(rows: Rows, names: list[str], sides: list[Floats], kept: Ints) -> Floats:
    values = map_rows(lambda some: np.column_stack([side[some] for side in sides]), kept)
    try:
        return validate_coordinates(values)
    except InvalidValue as fault:
        place = rows.place(int(kept[fault.row]), names[fault.side or 0])
        raise fault.as_error(place, _REMEDY) from None


def _class_keys(rows: Rows, kept: Ints, is_truth: bool) -> tuple[list[ClassKey], Ints, Mask]:
    """The classes of the `kept` rows and each one's place among them; and which rows name one."""
    named = rows.columns.named("class", "class_id")
    if not named:
        what = "the class, such as class_name or class_id"
        raise missing_column(rows.label, rows.columns.header, what, "class=NAME")
    cells, label = rows.distinct([rows.columns.name_of.get(r) for r in ("class", "class_id")])

    def key_of(name: Id, id: Id) -> ClassKey:
        name, id = plain_id(name), plain_id(id)
        if name is None:
            return id
        return name if is_truth and id is None and isinstance(name, int) else (str(name), id)

    keys = [key_of(*one) for one in cells]
    has_class = np.array([key is not None for key in keys], bool)[label]
    if None in keys and not has_class[kept].all():
        row = int(kept[has_class[kept].argmin()])
        raise DataError(f"{rows.place(row, named[0])}: the box names no class. {_REMEDY}")
    label = _at(label, kept)
    is_used = np.bincount(label, minlength=len(keys)) > 0
    used = [key for key, wanted in zip(keys, is_used) if wanted]
    return used, label if is_used.all() else (np.cumsum(is_used) - 1)[label], has_class


def _images(rows: Rows, keys: list[ImageKey], image: Ints, is_truth: bool) -> list[Image]:
    """The truth's images. For detections, only those whose size the table states."""
    stated = _stated_sizes(rows)
    if stated is None and not is_truth:
        return []
    sizes = np.full((len(keys), 2), np.nan)
    if stated is not None:
        is_known = (stated > 0).all(axis=1) & np.isfinite(stated).all(axis=1)
        sizes[image[is_known]] = stated[is_known]
    full_keys: list[FullImageKey] = [k if isinstance(k, tuple) else (None, None, k) for k in keys]
    return [Image(key, *size) for key, size in zip(full_keys, sizes.tolist())]


def _stated_sizes(rows: Rows) -> Floats | None:
    """The size of each row's image, or NaN."""
    columns = rows.columns
    if len(names := columns.named("image_width", "image_height")) == 2:
        return np.column_stack([rows.numbers(name) for name in names])
    if columns.order != "xyxy" or len(names := columns.named("width", "height")) < 2:
        return None
    # Beside corners, width and height are the image's, unless they are the box's own.
    sizes = np.column_stack([rows.numbers(name, strict=False) for name in names])
    corners = np.column_stack([rows.numbers(name) for name in columns.box])
    if originals := columns.beside(columns.box, ORIGINAL):
        own = np.column_stack([rows.numbers(name) for name in originals])
        corners = np.where(np.isnan(own), corners, own)
    is_of_box = np.abs(corners[:, 2:] - corners[:, :2] - sizes).max(axis=1) <= 2
    return np.where(is_of_box[:, None], np.nan, sizes)


def _as_truth(
    listing: Listing, rows: Rows, kept: Ints, image: Ints, fields: frozenset[str]
) -> Listing:
    """With its ignore regions apart, and with the `fields` on its images and on its boxes."""
    names = rows.columns.of_fields(fields)
    for name in names:
        values, value = rows.distinct([name])
        of_image = np.zeros(len(listing.images), np.int64)
        of_image[image] = value
        varies = (of_image[image] != value).any()
        for entry, at in zip(listing.images, of_image.tolist()):
            entry.fields = entry.fields | {name: _VARIES if varies else values[at][0]}
    boxes, tags = listing.boxes, list[Fields]()
    if fields:
        combinations, tag = rows.distinct(names)
        boxes = replace(boxes, tag=tag[kept])
        tags = [dict(zip(names, one)) for one in combinations]
    is_region = _ignore_flags(rows)[kept]
    scores = [rows.numbers(name, strict=False)[kept] for name in rows.columns.named("score")]
    scored = int(np.isfinite(scores[0]).sum()) if scores else 0
    return replace(
        listing, boxes=boxes[~is_region], regions=boxes[is_region], tags=tags, scored=scored
    )


def _ignore_flags(rows: Rows) -> Mask:
    name = rows.columns.name_of.get("ignore")
    cells, cell = rows.distinct([name])
    flags: list[Any] = [as_flag(plain_id(value)) for (value,) in cells]
    if None in flags:
        odd = flags.index(None)
        place = rows.place(int((cell == odd).argmax()), str(name))
        raise DataError(f"{place}: {cells[odd][0]!r} is neither 0 nor 1. {_REMEDY}")
    return np.array(flags, bool)[cell]
