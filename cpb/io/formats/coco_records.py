"""COCO's records: with a plain box, a turned one, only an outline, or no box at all."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, Raw, Struct, field

from cpb.data.boxes import Sides
from cpb.data.keys import Id, as_number
from cpb.io.formats.json.decoding import (
    Record,
    decode_value,
    open_record,
    raw_records,
    value_decoder,
)
from cpb.io.formats.json.faults import bad_field, fault_within
from cpb.io.formats.outlines import outline_box, shows_true_extent
from cpb.support.arrays import Floats

Flag = bool | int | float | str | None

NULL = Raw(b"null")
_COORDINATE_KEY = re.compile(r"box|^(x_?(1|min|center)?|cx|left)$", re.I)
_FILLED_LIST_OR_OBJECT = re.compile(rb"[\[{]\s*[^\s\]}]")


class Attributes(Struct, gc=False):
    """What CVAT writes on its annotations."""

    occluded: Any = UNSET
    rotation: Any = None
    rotation_original: Any = None


class Detection(Struct, gc=False):
    box: Sides = field(name="bbox")
    original: Sides | None = field(default=None, name="bbox_original")
    inner: Sides | None = field(default=None, name="bbox_inner")
    score: float | None = None
    score_original: float | None = None
    uncertainty: Any = None
    image_id: Id = None
    category_id: Id = None
    file_name: str | None = None
    category_name: str | None = None
    segmentation: Raw = NULL
    attributes: Attributes | list[Any] | Flag = None


class Annotation(Detection, gc=False):
    iscrowd: Flag = None
    ignore: Flag = None


class _MaybeBoxless(Annotation, gc=False):
    box: Any = field(default=None, name="bbox")


class Parsed(NamedTuple):
    records: list[Any]
    boxless: tuple[int, ...] = ()  # the rows of records without a box
    outlined: tuple[int, ...] = ()  # the rows whose box is that of their `segmentation`


read_detections = value_decoder(list[Detection])
read_annotations = value_decoder(list[Annotation])
_read_maybe_boxless = value_decoder(list[_MaybeBoxless])
_read_detection = value_decoder(_MaybeBoxless)


def parse_records(
    chunk: bytes,
    read: Callable[[bytes], list[Any]],
    read_maybe_boxless: Callable[[bytes], list[Any]] = _read_maybe_boxless,
) -> Parsed:
    """`read` is fast, and wants a box in every record. The other leaves `box` unchecked."""
    try:
        return Parsed(read(chunk))
    except msgspec.ValidationError:
        records = read_maybe_boxless(chunk)
    boxless, outlined = list[int](), list[int]()
    for row, record in enumerate(records):
        if not is_blank_box(record.box):
            record.box = _checked_box(record.box, row)
            continue
        try:
            record.box = outline_box(record.segmentation)
        except ValueError:
            raise bad_field(f"[{row}].segmentation", "it is neither polygons nor a mask") from None
        (outlined if record.box else boxless).append(row)
    if boxless:
        texts = raw_records(chunk)
        for row in boxless:
            _refuse_other_layout(open_record(texts[row]), row)
    return Parsed(records, tuple(boxless), tuple(outlined))


def is_blank_box(box: Any) -> bool:
    values = list(box.values()) if isinstance(box, dict) else box
    return box in (None, "") or (isinstance(values, list) and values.count(None) == len(values))


def _checked_box(box: Any, row: int) -> Sides:
    try:
        sides: Sides = msgspec.convert(box, Sides, strict=False)
    except msgspec.ValidationError as fault:
        raise fault_within(f"[{row}].bbox", fault) from None
    return sides


def _refuse_other_layout(record: Record, row: int) -> None:
    """A record without `bbox` may hold its box in another form, and must not pass for blank."""
    if "bbox" in record:
        return
    if "rbox" in record:
        raise bad_field(
            f"[{row}]",
            "`rbox` is an oriented box, and cpb bounds upright boxes only, so the record needs "
            "the upright box around it as `bbox`",
        )
    for key in sorted(record.keys() - {"segmentation", "attributes"}):
        if _COORDINATE_KEY.search(key) or _FILLED_LIST_OR_OBJECT.match(record[key]):
            raise bad_field(f"[{row}]", f"there is no `bbox`, but perhaps a box under {key!r}")
    if not record.keys() & {"image_id", "file_name", "name"}:
        raise bad_field(f"[{row}]", "the record has no `bbox` and no `image_id`")


def rotations(records: list[Any]) -> Floats | None:
    """The degrees by which each record's own box is turned; None if none is."""
    if not any([record.attributes for record in records]):  # noqa: C419 (a list is faster)
        return None
    degrees = np.array([_rotation(record) for record in records])
    return degrees if degrees.any() else None


def _rotation(record: Detection) -> float:
    attributes = record.attributes
    if not isinstance(attributes, Attributes):
        return 0.0
    earlier = attributes.rotation_original if record.original else None
    degrees = as_number(attributes.rotation if earlier is None else earlier)
    # CVAT keeps the rotation of an ellipse, whose mask and box are turned already.
    return 0.0 if not degrees or shows_true_extent(record.segmentation) else degrees


def change_upright(records: list[Record], change: Callable[[list[Record]], None]) -> None:
    """Run `change`, which needs a `bbox` in each record and writes an upright one."""
    turned = []
    for record in records:
        if "segmentation" in record and is_blank_box(decode_value(record.get("bbox", NULL))):
            record["bbox"] = Raw(msgspec.json.encode(outline_box(record["segmentation"])))
        may_turn = "attributes" in record and b'"rotation' in bytes(record["attributes"])
        if may_turn and _rotation(_read_detection(msgspec.json.encode(record))):
            turned.append(record)
    change(records)
    for record in turned:
        attributes = open_record(record["attributes"])
        attributes["rotation"] = attributes.pop(
            "rotation_original", attributes.get("rotation", NULL)
        )
        if "bbox_original" in record:  # or a viewer would turn the conformal box
            attributes |= {"rotation_original": attributes["rotation"], "rotation": Raw(b"0.0")}
        record["attributes"] = attributes
