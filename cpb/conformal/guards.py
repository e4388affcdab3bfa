"""Noticing, without any truth, that new detections are not written as the calibration's were."""

from collections.abc import Sequence

import numpy as np

from cpb.conformal.summary import Summary
from cpb.data.boxes import Boxes, fit_in, heights
from cpb.data.classes import UNLISTED, ClassTable
from cpb.data.keys import ClassKey
from cpb.data.stated import count_stated
from cpb.data.validation import LARGEST_SHARE
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Ints
from cpb.support.errors import DataError
from cpb.support.text import fold_name, listed

_FIRST_PIXEL = 1.5  # normalised coordinates stay under this
_LEAST_BOXES_FOR_A_PATTERN, _LEAST_BOXES_FOR_A_SIZE = 3, 20
_NEARLY_ALL = 0.98
_MISSPELLING = 0.8  # difflib's ratio of likeness between two names


def check_boxes(found: Boxes, summary: Summary, source: str, remedy: str) -> None:
    """`found` are at or above the threshold. `remedy` says how to give normalised boxes."""
    if not len(found):
        return
    corners, typical_height = found.corners, summary.profile.distributions["height"].median
    if typical_height > 2 and np.abs(corners).max() <= _FIRST_PIXEL and corners.any():
        raise DataError(
            f"{source} seems to have normalised coordinates, and the margins were calibrated on "
            f"pixels. {remedy}"
        )
    if typical_height <= 1 and np.median(heights(corners)) > 2:
        raise DataError(
            f"{source} seems to have pixel coordinates, and the margins were calibrated on "
            "normalised ones. Divide by the image's size, or calibrate on pixels."
        )
    inverted = int(np.count_nonzero((corners[:, 2:] < corners[:, :2]).any(axis=1)))
    if inverted >= _LEAST_BOXES_FOR_A_PATTERN and 2 * inverted > len(found):
        raise DataError(
            f"Most boxes of {source} end before they start, so their four numbers must mean "
            "something else. Arrays take x_min, y_min, x_max, y_max; for a file, see --box-format."
        )
    check_scores(found.scores, summary, source)


def check_scores(scores: Floats, summary: Summary, source: str) -> None:
    """`scores` are at or above the threshold."""
    if summary.highest_score <= 1 and 2 * np.count_nonzero(scores > 1.001) > len(scores):
        raise DataError(
            f"{source} has scores up to {scores.max():g}, and the calibration's were at most "
            "1, so its threshold does not fit them. Convert percentages or logits to the "
            "calibration's scale, or calibrate on scores like these."
        )


def check_not_pixels(values: Floats, source: str) -> None:
    """`values` are about to be multiplied by the size of their pictures."""
    if len(values) and np.median(np.abs(values).max(axis=1)) > LARGEST_SHARE:
        raise DataError(
            f"{source} seems to have pixel coordinates, and is read with --normalised, which the "
            "margin file may carry. Give --no-normalised (normalised=False in Python)."
        )


def check_not_corners(values: Floats, summary: Summary, source: str) -> None:
    """`values` are about to be read as x, y, width and height, which is only a default."""
    if len(values) < _LEAST_BOXES_FOR_A_SIZE:
        return
    fit_as_corners = (values[:, 2] > values[:, 0]) & (values[:, 3] > values[:, 1])
    if fit_as_corners.mean() < _NEARLY_ALL:
        return
    typical = summary.profile.distributions["height"].median
    as_read, as_corners = np.median(values[:, 3]) / typical, np.median(heights(values)) / typical
    if as_read > 2 and as_read > 2 * as_corners:
        raise DataError(
            f"{source} seems to have boxes as corners (x1, y1, x2, y2): read as x, y, width, "
            f"height, they are {as_read:.1f} times as tall as the calibration's. Give --box-format "
            "xyxy, or --box-format xywh if they really are that large."
        )


def check_classes(
    keys: Sequence[ClassKey],
    labels: Ints,
    table: ClassTable,
    settings: ReadingSettings,
    summary: Summary,
    source: str,
    drops_unknown: bool,
) -> None:
    """Refuse a class that calibration does not know, where that points to a mistake."""
    unknown = [key for key, label in zip(keys, labels.tolist()) if label == UNLISTED]
    had_others = bool(summary.left_out.get("of_unlisted_classes"))
    for key, name in zip(unknown, table.names_of(unknown, settings)):
        is_settled = settings.class_offset is not None or bool(settings.dt_classes)
        if name is None and table.yolo_ids and not is_settled and not had_others:
            raise unstated_yolo_numbering(source)  # a YOLO model has no classes but its project's
        if name is None and not is_settled and _is_before_first_id(key, table):
            raise DataError(
                f"{source} has the class id {table.id_of(key)}, and the calibration's ids start "
                "higher, so its other ids may mean other classes too. If it counts from 0, as YOLO "
                "does, give --class-offset 1, or name its ids with --dt-classes (coco80, or "
                "a,b,c). If the ids are right, give --class-offset 0."
            )
        # Only --classes drops an unknown class. A detector that had more classes than the truth
        # at calibration may well show yet others.
        if drops_unknown and (not had_others or _is_misspelt(name, table)):
            shown = f"class id {table.id_of(key)}" if name is None else f"class {name!r}"
            raise DataError(
                f"{source} has the {shown}, which calibration does not know, so its boxes would be "
                f"dropped. The margins are for: {listed(table.names)}. Correct the name, name the "
                "ids with --dt-classes, or leave such detections out."
            )


def check_carried_numbering(
    keys: Sequence[ClassKey],
    table: ClassTable,
    settings: ReadingSettings,
    summary: Summary,
    source: str,
) -> None:
    """The calibration's options suit ids from 0. An id just past the last points to ids from 1."""
    if not (settings.dt_classes or settings.class_offset) or summary.left_out.get(
        "of_unlisted_classes"
    ):
        return
    last = table.last_detector_id(settings)
    if last is not None and last + 1 in map(table.id_of, keys):
        raise DataError(
            f"{source} has the class id {last + 1}, and the calibration's detections had ids up to "
            f"{last}, so its other ids may mean other classes too. If it counts one higher, give "
            f"--class-offset {(settings.class_offset or 0) - 1}. Otherwise name all its ids with "
            "--dt-classes."
        )


def unstated_yolo_numbering(source: str) -> DataError:
    return DataError(
        f"{source} has class ids, and cpb cannot tell how they count. If they count from 0, as a "
        "YOLO model's own do, give --class-offset 0. If they count from 1, as in a recent "
        "predictions.json, give --class-offset -1. For COCO's ids from 1 to 90, add --dt-classes "
        "coco to the first. In Python these are class_offset= and dt_classes=."
    )


def sizes_for_clipping(
    corners: Floats, sizes: Floats, calibrated_with: tuple[float, float] | None, source: str
) -> Floats:
    """`sizes`, with calibration's --image-size for the unknown ones if their boxes fit in it."""
    unknown = np.isnan(sizes.sum(axis=1))
    if not unknown.any():
        return sizes
    if calibrated_with is None or not fit_in(corners[unknown], calibrated_with):
        raise DataError(
            f"These margins clip boxes, which needs the size of each image, and {source} lacks "
            "some. Give --image-size WIDTHxHEIGHT (image_size=(width, height) in Python), or a "
            "COCO file that lists the images with --dt-index FILE."
        )
    return np.where(unknown[:, None], calibrated_with, sizes)


def _is_before_first_id(key: ClassKey, table: ClassTable) -> bool:
    id, known = table.id_of(key), [int(id) for id in table.ids if id.isdecimal()]
    return isinstance(id, int) and 0 <= id < min(known, default=0)


def _is_misspelt(name: str | None, table: ClassTable) -> bool:
    from difflib import get_close_matches

    selected = [fold_name(known) for known, label in table.labels.items() if label >= 0]
    return name is not None and bool(get_close_matches(fold_name(name), selected, 1, _MISSPELLING))


def refuse_missing_fields(with_field: dict[str, int], source: str) -> None:
    """`with_field` counts the detections that have each field that the margins read."""
    if missing := [name for name, count in with_field.items() if not count]:
        raise DataError(
            f"{source} has no detection with {listed(missing)}, which the calibration's "
            "detections had and the margins rely on. Export that field too, or calibrate again "
            "on detections without it."
        )


def refuse_absent_features(found: Boxes, features: Sequence[str]) -> None:
    counts = count_stated(found, features)
    if len(found) and (absent := [name for name in features if not counts[name]]):
        raise DataError(
            f"No detection has a number, or four, in the field {listed(map(repr, absent))}. "
            "Check the spelling of --features. A matches file keeps no fields: give --gt and --dt."
        )
