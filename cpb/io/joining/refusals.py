"""Refusing two files that leave nothing to judge, with the cause and its remedy."""

from collections import Counter

from cpb.data.left_out import left_out_note
from cpb.support.errors import DataError
from cpb.support.text import counted

_NO_BOX = "Export the file again with a box, a polygon or a mask in each record."
_EMPTY = "Width and height must be above zero: mend the boxes, or export the file again."
_REMEDIES = {
    "objects_without_box": _NO_BOX,
    "empty_objects": _EMPTY,
    "objects_on_unlisted_images": "Make each annotation's image_id the id of one of the images.",
    "objects_of_unselected_classes": (
        "Calibrate or match with --classes that have objects here, or label such objects."
    ),
    "regions": (
        "If they are single objects, take their flag off (iscrowd, ignore, or the attribute crowd "
        "or ignored), and list a class such as trailer in Scalabel's config.categories."
    ),
    "without_box": _NO_BOX,
    "empty": f"{_EMPTY} If they are in another order than COCO's, give --box-format.",
    "on_unlisted_images": "Check that the files belong together, or give --dt-index FILE.",
    "of_unlisted_classes": (
        "Join names with --merge NEW=a,b, or name ids with --dt-classes, --class-offset or "
        "--dt-index."
    ),
    "of_unselected_classes": (
        "Calibrate or match with --classes that the detector finds, or name its ids with "
        "--dt-classes."
    ),
}


def no_objects(file: str, left_out: Counter[str], regions: int) -> DataError:
    causes = [left_out_note(left_out)]
    if regions:
        causes.append(f"Marked as a crowd or ignore region: {counted(regions, 'annotation')}.")
    remedy = _main_remedy(left_out + Counter(regions=regions))
    return DataError(
        f"{file} has no object left to judge. {' '.join(filter(None, causes))} {remedy}"
    )


def no_detections(file: str, left_out: Counter[str]) -> DataError:
    return DataError(
        f"{file} has no detection left to judge. {left_out_note(left_out)} {_main_remedy(left_out)}"
    )


def _main_remedy(counts: Counter[str]) -> str:
    """The remedy for the most frequent fault. A class that the user left out is no fault."""
    reasons = [reason for reason in _REMEDIES if counts[reason]]
    faults = [reason for reason in reasons if "unselected" not in reason]
    return _REMEDIES[max(faults or reasons, key=counts.__getitem__)]
