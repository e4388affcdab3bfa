"""Finding out which column of a table holds what."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

from cpb.data.boxes import SIDES
from cpb.io.conventions import Convention
from cpb.io.listing import Request
from cpb.settings.reading import BoxFormat, ReadingSettings
from cpb.support.errors import DataError
from cpb.support.text import fold_name, listed

log = logging.getLogger("cpb")

# For each role of --columns, the usual names, best first. A column takes the first role it fits.
_USUAL_NAMES = {
    "image": "file_name image_name image_path image_file file_path image img file path",
    "image_id": "image_id img_id",
    "video": "video video_name video_id sequence",
    "class": "class_name category_name label_name label category name class labels",
    "class_id": "class_id category_id label_id cls class",
    "score": "score confidence conf scores probability",
    "x_min": "x_min x1 left bbox_left bbox_x xtl x",
    "y_min": "y_min y1 top bbox_top bbox_y ytl y",
    "x_max": "x_max x2 right xbr",
    "y_max": "y_max y2 bottom ybr",
    "x_center": "x_center x_centre center_x centre_x cx xc",
    "y_center": "y_center y_centre center_y centre_y cy yc",
    "width": "bbox_width box_width bbox_w width w",
    "height": "bbox_height box_height bbox_h height h",
    "image_width": "image_width img_width width",
    "image_height": "image_height img_height height",
    "ignore": "iscrowd crowd ignore is_group_of",
    "uncertainty": "uncertainty",
}
_BOX_ROLES: dict[BoxFormat, tuple[str, ...]] = {
    "xyxy": ("x_min", "y_min", "x_max", "y_max"),
    "xywh": ("x_min", "y_min", "width", "height"),
    "cxcywh": ("x_center", "y_center", "width", "height"),
}
ORIGINAL, INNER = "_original", "_inner"  # what `apply` appends to the names of its new columns


@dataclass(frozen=True)
class Columns:
    header: Sequence[str]
    name_of: dict[str, str]  # the column of each role that the table has
    order: BoxFormat
    box: list[str]  # the four columns of the box

    def beside(self, names: Sequence[str], ending: str) -> list[str] | None:
        """The columns that `apply` wrote beside these, if the table has them all."""
        found = [name + ending for name in names]
        return found if all(name in self.header for name in found) else None

    def named(self, *roles: str) -> list[str]:
        return [self.name_of[role] for role in roles if role in self.name_of]

    def of_fields(self, fields: frozenset[str]) -> list[str]:
        return [name for name in self.header if fold_name(name) in fields]

    def of_stated_field(self, field: str) -> list[str]:
        """The field's own column, or else one for each side, or else none."""
        by_spelling = {_simplify(name): name for name in self.header}
        for wanted in ([field], [field + side for side in SIDES]):
            if all(_simplify(name) in by_spelling for name in wanted):
                return [by_spelling[_simplify(name)] for name in wanted]
        return []

    def needed(self, request: Request) -> list[str]:
        """The columns that a reader looks at."""
        names = {name + end for name in self.name_of.values() for end in ("", ORIGINAL, INNER)}
        names |= {name for one in request.stated_fields for name in self.of_stated_field(one)}
        return [name for name in self.header if name in names] + [
            name for name in self.of_fields(request.fields) if name not in names
        ]

    def convention(self, settings: ReadingSettings) -> Convention:
        # The names settle the order, except that some tools' x and y are the centre.
        if self.order == "xywh" and settings.box_format in (None, "xywh", "cxcywh"):
            return Convention(settings.box_format or "xywh", normalised=settings.normalised)
        return Convention(self.order, normalised=settings.normalised, is_fixed=True)


def has_box_columns(header: Sequence[str], settings: ReadingSettings) -> bool:
    return _box_order(_assign_roles(header, settings), settings) is not None


def find_columns(header: Sequence[str], settings: ReadingSettings, label: str) -> Columns:
    name_of = _assign_roles(header, settings)
    order = _box_order(name_of, settings)
    if order is None:
        raise missing_column(
            label,
            header,
            "the box, such as x_min, y_min, x_max, y_max or x, y, width, height",
            "x_min=NAME,y_min=NAME,x_max=NAME,y_max=NAME",
        )
    for role, wanted in settings.column_names.items():
        # It may be meant for the other input, or come from a margin file.
        if role in name_of and _simplify(name_of[role]) != _simplify(wanted):
            log.warning(f"{label} has no column {wanted!r}, so {name_of[role]!r} is its {role}.")
        elif (
            role not in name_of and role != "score"
        ):  # a truth has none, and detections are refused
            log.warning(f"{label} has no column {wanted!r}, so it is read without its {role}.")
    simple = [_simplify(name) for name in header]
    for name in name_of.values():
        if simple.count(_simplify(name)) > 1:
            raise DataError(f"{label} has two columns named {name!r}. Rename or remove one.")
    return Columns(header, name_of, order, [name_of[role] for role in _BOX_ROLES[order]])


def missing_column(
    label: str, header: Sequence[str], what: str, example: str, kind: type[DataError] = DataError
) -> DataError:
    return kind(
        f"{label} has no column for {what}. Its columns are: "
        f"{listed((repr(name[:40]) for name in header), 20) or 'none'}. "
        f"Say which it is with --columns {example}."
    )


def _simplify(name: str) -> str:
    """One spelling for X_Min, x-min and xmin."""
    return re.sub(r"[\s_.\-#]", "", fold_name(name))


def _assign_roles(header: Sequence[str], settings: ReadingSettings) -> dict[str, str]:
    free = {_simplify(name): name for name in header}
    name_of = {
        role: free.pop(_simplify(name))
        for role, name in settings.column_names.items()
        if _simplify(name) in free
    }
    for role, names in _USUAL_NAMES.items():
        found = next((name for name in map(_simplify, names.split()) if name in free), None)
        if found and role not in name_of:
            name_of[role] = free.pop(found)
    return name_of


def _box_order(name_of: dict[str, str], settings: ReadingSettings) -> BoxFormat | None:
    """Of the complete sets of box columns, the one that --columns names most of."""
    complete = [order for order, roles in _BOX_ROLES.items() if name_of.keys() >= set(roles)]
    named = settings.column_names.keys()
    return max(complete, key=lambda order: len(named & set(_BOX_ROLES[order])), default=None)
