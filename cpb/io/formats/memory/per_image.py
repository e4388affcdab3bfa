"""A list with arrays for each image, as a validation loop collects them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cpb.data.boxes import RawBoxes
from cpb.data.keys import FullImageKey, ImageKey, plain_id
from cpb.data.validation import InvalidValue, validate_coordinates, validate_scores
from cpb.io.conventions import Convention
from cpb.io.edits import LABEL_SET, ApplyCounts, Editor
from cpb.io.formats.memory.format import MemoryFormat, memory_label
from cpb.io.formats.memory.image_arrays import ImageArrays, is_image_arrays
from cpb.io.formats.memory.parsed_json import encode_json
from cpb.io.listing import BoxFile, Image, Listing, Request, Traits
from cpb.settings.reading import ReadingSettings
from cpb.support import files
from cpb.support.arrays import Floats, factorise, objects_at
from cpb.support.errors import DataError

_TRAITS = Traits("arrays for each image", lists_images=True, is_joined_by_position=True)


class PerImage(MemoryFormat):
    def recognises(self, data: Any) -> bool:
        return isinstance(data, list | tuple) and bool(data) and is_image_arrays(data[0])

    def read(self, data: Any, request: Request, settings: ReadingSettings) -> BoxFile:
        return _read(_open_all(data, request.is_truth), request, settings)

    def edit(self, data: Any, editor: Editor, counts: ApplyCounts) -> Any:
        entries = _open_all(data, is_truth=False)
        edits = editor.edit(_read(entries, editor.request, editor.settings))
        counts.add(edits.counts)
        changes = {
            "boxes": np.concatenate([entry.own_boxes() for entry in entries]),
            "scores": np.concatenate([entry.own_scores() for entry in entries]),
        }
        replacements = [("boxes", edits.enlarged_rows, edits.outer)]
        if edits.scores is not None:
            replacements.append(("scores", edits.rows, edits.scores))
        for key, rows, values in replacements:
            changes[f"{key}_original"] = np.full_like(changes[key], np.nan)
            changes[f"{key}_original"][rows], changes[key][rows] = changes[key][rows], values
        if edits.inner is not None:
            changes["boxes_inner"] = np.full_like(changes["boxes"], np.nan)
            changes["boxes_inner"][edits.enlarged_rows] = edits.inner
        if edits.label_sets is not None:
            changes[LABEL_SET] = objects_at(edits.label_sets, edits.enlarged_rows, edits.total)
        edited, is_written, start = [], edits.is_written, 0
        for entry in entries:
            own = slice(start, start := start + entry.count)
            edited.append(
                entry.with_changes({k: v[own] for k, v in changes.items()}, is_written[own])
            )
        return edited

    def save(self, detections: Any, output: Path) -> None:
        entries = _open_all(detections, is_truth=False)
        _write_coco(list(zip(entries, _images(entries, is_truth=False))), output)

    def write_subset(
        self,
        data: Any,
        output: Path,
        images: Mapping[ImageKey, FullImageKey],
        is_truth: bool,
        settings: ReadingSettings,
    ) -> None:
        entries = _open_all(data, is_truth)
        chosen = [
            (entry, Image(images[image.key], image.width, image.height))
            for entry, image in zip(entries, _images(entries, is_truth))
            if image.key in images
        ]
        _write_coco(chosen, output)


def _open_all(data: Any, is_truth: bool) -> list[ImageArrays]:
    label = memory_label(is_truth)
    return [ImageArrays(entry, f"Item {at} of {label}") for at, entry in enumerate(data)]


def _read(entries: list[ImageArrays], request: Request, settings: ReadingSettings) -> BoxFile:
    label = memory_label(request.is_truth)
    image = np.repeat(np.arange(len(entries)), [entry.count for entry in entries])
    scores = np.concatenate([entry.own_scores() for entry in entries])
    try:
        values = validate_coordinates(np.concatenate([entry.own_boxes() for entry in entries]))
        if not request.is_truth:
            validate_scores(scores)
    except InvalidValue as fault:
        box = fault.row - int(np.searchsorted(image, image[fault.row]))
        place = f"Item {image[fault.row]} of {label}, box {box}"
        raise fault.as_error(place, "Mend or remove that box.") from None
    every_class = list(chain.from_iterable(entry.class_keys() for entry in entries))
    rows = (
        np.arange(len(image)) if request.floor is None else np.flatnonzero(scores >= request.floor)
    )
    class_keys, class_of_box = factorise([every_class[row] for row in rows.tolist()])
    boxes = RawBoxes(values[rows], image[rows], class_of_box)
    is_region = np.zeros(len(rows), bool)
    if not request.is_truth:
        boxes = replace(boxes, score=scores[rows], **_optional_columns(entries, rows))
        boxes = replace(boxes, **_stated_columns(entries, rows, request))
    elif (is_crowd := _join(entries, "iscrowd")) is not None:
        is_region = is_crowd > 0
    images = _images(entries, request.is_truth)
    listing = Listing(
        boxes[~is_region],
        [one.key for one in images],
        class_keys,
        total=len(image),
        scored=int(np.isfinite(scores).sum()),
        regions=boxes[is_region],
        images=images,
        rows=rows,
    )
    convention = Convention("xyxy", normalised=settings.normalised, is_fixed=True)
    return BoxFile(label, listing, convention, _TRAITS)


def _stated_columns(entries: list[ImageArrays], rows: Any, request: Request) -> dict[str, Any]:
    def values_of(name: str) -> list[Any]:
        every = list(chain.from_iterable(entry.for_each_box(name) for entry in entries))
        return [every[row] for row in rows.tolist()]

    try:
        return request.stated_columns(values_of)
    except InvalidValue as fault:
        raise fault.as_error(memory_label(False), "Mend that field.") from None


def _optional_columns(entries: list[ImageArrays], rows: Any) -> dict[str, Any]:
    """The uncertainty, and what an earlier `apply` wrote."""
    columns = {"uncertainty": _join(entries, "uncertainty")}
    for name, key, shape in (("shipped", "boxes", (4,)), ("shipped_score", "scores", ())):
        if (original := _join(entries, f"{key}_original", *shape)) is not None:
            written: Any = _join(entries, key, *shape)
            columns[name] = np.where(np.isnan(original), np.nan, written)
    if "shipped" in columns:
        columns["shipped_inner"] = _join(entries, "boxes_inner", 4)
    return {name: values[rows] for name, values in columns.items() if values is not None}


def _join(entries: list[ImageArrays], key: str, *row_shape: int) -> Floats | None:
    """One array for all the images, with NaN for those that lack the key; None if all do."""
    parts = [entry.numbers(key, *row_shape) for entry in entries]
    if all(part is None for part in parts):
        return None
    return np.concatenate(
        [
            np.full((entry.count, *row_shape), np.nan) if part is None else part
            for entry, part in zip(entries, parts)
        ]
    )


def _images(entries: list[ImageArrays], is_truth: bool) -> list[Image]:
    """An image's id is its `image_id` if each has its own, and else its place in the list."""
    ids = [plain_id(next(iter(entry.about_image("image_id")), None)) for entry in entries]
    has_own_ids = None not in ids and len(set(ids)) == len(ids)
    images = []
    for at, entry in enumerate(entries):
        size, video = entry.about_image("image_size"), entry.about_image("video")
        if size and not (len(size) == 2 and all(type(n) in (int, float) and n > 0 for n in size)):
            raise DataError(
                f"Item {at} of {memory_label(is_truth)}: `image_size` is {size}. "
                "Give (width, height) in pixels."
            )
        # A detection's place is no id that --dt-index could look up, so it goes by a name.
        name = None if has_own_ids or is_truth else f"item {at}"
        key = (name, str(video[0]) if video else None, ids[at] if has_own_ids else at)
        images.append(Image(key, *size))
    return images


def _write_coco(entries: list[tuple[ImageArrays, Image]], output: Path) -> None:
    images, annotations = [], []
    for at, (entry, image) in enumerate(entries):
        name, video, id = image.key
        about = {"id": at if id is None else id, "file_name": name, "videoName": video}
        images.append(_drop_missing(about | {"width": image.width, "height": image.height}))
        columns: dict[str, Any] = {}
        for ending in ("", "_original", "_inner"):
            if (corners := entry.numbers(f"boxes{ending}", 4)) is not None:
                boxes = Convention("xywh").from_corners(corners).tolist()
                columns[f"bbox{ending}"] = [None if np.isnan(box[0]) else box for box in boxes]
        for key in ("scores", "scores_original", "iscrowd", "uncertainty"):
            if (values := entry.numbers(key)) is not None:
                plain = [None if np.isnan(value) else plain_id(value) for value in values.tolist()]
                columns[key.replace("scores", "score")] = plain
        if entry.has(LABEL_SET):
            columns[LABEL_SET] = entry.for_each_box(LABEL_SET)
        for row, class_key in enumerate(entry.class_keys()):
            name, class_id = class_key if isinstance(class_key, tuple) else (None, class_key)
            record = {"image_id": about["id"], "category_id": class_id, "category_name": name}
            annotations.append(_drop_missing(record | {k: v[row] for k, v in columns.items()}))
    files.write(output, [encode_json({"images": images, "annotations": annotations}), b"\n"])


def _drop_missing(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value is not None}
