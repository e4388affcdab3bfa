"""From Pascal VOC's XML files to pictures and boxes."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from cpb.data.boxes import RawBoxes
from cpb.data.keys import ClassKey, Fields, as_flag, as_number, plain_id
from cpb.data.validation import InvalidValue, validate_coordinates
from cpb.io.listing import Image, Listing
from cpb.io.sources import Source
from cpb.support.arrays import factorise
from cpb.support.errors import DataError
from cpb.support.text import fold_name

_SIDES = ("xmin", "ymin", "xmax", "ymax")
# VOC counts pixels from 1, and both ends are inside the box.
_TO_CORNERS = np.array([-1.0, -1.0, 0.0, 0.0])
_ROOT = re.compile(rb"(?is)[^<]{0,100}(<[?!].*?)?<(!DOCTYPE\s+)?annotation[\s>/\[]")
_REMEDY = "Mend or remove that object."


class _Object(NamedTuple):
    place: str  # for messages
    image: int
    name: str
    sides: list[float]
    is_difficult: bool
    rotation: float
    fields: tuple[tuple[str, str], ...]


def is_annotation(head: bytes) -> bool:
    """Whether a file that starts like this is VOC's. Zero bytes are those of UTF-16."""
    text = head.replace(b"\0", b"")
    return text.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"<") and bool(_ROOT.match(text))


def read_annotations(pictures: list[tuple[str, Source]], wanted: frozenset[str]) -> Listing:
    """`pictures` has each picture's name and file, and `wanted` the folded names of fields."""
    images, objects, total = list[Image](), list[_Object](), 0
    for name, source in pictures:
        root = _parse(source)
        for number, element in enumerate(root.findall("object"), 1):
            total += 1
            if (box := element.find("bndbox")) is not None and len(box):
                place = f"{source.label}, object {number}"
                objects.append(_read_object(element, box, place, len(images), wanted))
        width, height = (as_number(root.findtext(f"size/{side}")) for side in ("width", "height"))
        images.append(Image((name, None, None), width, height, _fields(root, wanted)))
    return _as_listing(images, objects, total, has_tags=bool(wanted))


def _parse(source: Source) -> Element:
    def refuse_entity(name: str, *_: object) -> NoReturn:
        raise DataError(
            f"{source.label} declares the XML entity {name[:40]!r}. Labels need none, and entities "
            "can expand without bound or read other files. Remove its <!DOCTYPE ...>."
        )

    raw = source.text()[:]
    content: bytes | str = raw
    with suppress(UnicodeDecodeError):  # then the XML declaration must name the encoding
        content = raw.decode("utf-8-sig").lstrip()
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise DataError(
            f"{source.label} is not valid XML ({error}). Check that it is complete, is saved as "
            "UTF-8, and has &amp; for each & in a name."
        ) from None
    root = builder.close()
    if root.tag.lower() != "annotation":
        raise DataError(
            f"{source.label} is not Pascal VOC XML: it starts with <{root.tag}>, not <annotation>. "
            "Move it out of the folder."
        )
    return root


def _read_object(
    element: Element, box: Element, place: str, image: int, wanted: frozenset[str]
) -> _Object:
    """Only direct children count: a `part`, such as a hand, has a name and a box of its own."""
    if not (name := element.findtext("name", "").strip()):
        raise DataError(f"{place}: it has no <name>. {_REMEDY}")
    difficult = element.findtext("difficult", "").strip()
    is_difficult = False if difficult.lower() == "unspecified" else as_flag(plain_id(difficult))
    if is_difficult is None:
        raise DataError(f"{place}: <difficult> is {difficult!r}, not 0 or 1. {_REMEDY}")
    sides = [_coordinate(box, side, place) for side in _SIDES]
    rotation = as_number(_attributes(element).get("rotation")) or 0.0
    fields = tuple(_fields(element, wanted).items())
    return _Object(place, image, name, sides, is_difficult, rotation, fields)


def _coordinate(box: Element, side: str, place: str) -> float:
    text = box.findtext(side)
    if (number := as_number(text)) is None:
        fault = "is missing" if text is None else f"is {text.strip()[:40]!r}"
        raise DataError(f"{place}: <{side}> {fault}, and must be a number such as 12.5. {_REMEDY}")
    return number


def _attributes(element: Element) -> dict[str, str]:
    """What CVAT adds to an object."""
    entries = element.find("attributes")
    if entries is None:
        return {}
    return {entry.findtext("name", ""): entry.findtext("value", "") for entry in entries}


def _fields(element: Element, wanted: frozenset[str]) -> Fields:
    if not wanted:
        return {}
    texts = {child.tag: child.text or "" for child in element if not len(child)}
    texts |= _attributes(element)
    return {name: text.strip() for name, text in texts.items() if fold_name(name) in wanted}


def _as_listing(images: list[Image], objects: list[_Object], total: int, has_tags: bool) -> Listing:
    try:
        values = validate_coordinates([one.sides for one in objects])
    except InvalidValue as fault:
        raise fault.as_error(objects[fault.row].place, _REMEDY) from None
    keys: list[ClassKey] = [(one.name, None) for one in objects]
    class_keys, label = factorise(keys)
    tags, tag = factorise([one.fields for one in objects])
    rotation = np.array([one.rotation for one in objects])
    boxes = RawBoxes(
        values + _TO_CORNERS,
        np.array([one.image for one in objects], np.int64),
        label,
        tag=tag if has_tags else None,
        rotation=rotation if rotation.any() else None,
    )
    is_difficult = np.array([one.is_difficult for one in objects], bool)
    return Listing(
        boxes[~is_difficult],
        [image.key for image in images],
        class_keys,
        total,
        scored=0,
        regions=replace(boxes, is_single_object=np.ones(len(boxes)))[is_difficult],
        images=images,
        tags=[dict(one) for one in tags] if has_tags else [],
        without_box=total - len(objects),
    )
