"""From one video's rows to boxes, by the rules of MOTChallenge's own evaluation, TrackEval."""

import logging
from dataclasses import replace

import numpy as np

from cpb.data.boxes import RawBoxes
from cpb.data.keys import ClassKey
from cpb.data.validation import InvalidValue, MissingScoreError, validate_scores
from cpb.io.formats.mot.rows import CONFIDENCE, REMEDY, VISIBILITY, Rows
from cpb.io.formats.mot.videos import CLASS_NAMES, INFO, TRUTH, Video
from cpb.io.listing import Listing
from cpb.support.arrays import Ints, Mask
from cpb.support.errors import DataError
from cpb.support.text import counted, listed

log = logging.getLogger("cpb")

_PEDESTRIAN_KEY: ClassKey = ("pedestrian", None)
_PEDESTRIAN = 1
_DISTRACTORS = (2, 7, 8, 12)  # person on vehicle, static person, distractor and reflection
_MOT20_DISTRACTORS = (*_DISTRACTORS, 6)  # also vehicles without a motor


def read_truth(video: Video, rows: Rows, fields: frozenset[str]) -> Listing:
    if not len(rows):
        log.warning(f"{video.path} is empty, so its video is taken to have no objects.")
    last = int(rows.frames.max(initial=0))
    if video.length and last > video.length:
        raise DataError(
            f"{rows.place(int(rows.frames.argmax()))}: the frame is {last}, and {INFO} says that "
            f"the video has {counted(video.length, 'frame')}. Mend seqLength, or that line."
        )
    images = video.images(video.length or last)
    confidence, names = rows.column(CONFIDENCE, 1), video.class_names()
    counts, label = confidence != 0, np.zeros(len(rows), np.int64)
    if names:
        label, is_object, is_ignored = _own_labels(rows, names), counts, np.zeros(len(rows), bool)
    else:
        is_object, is_ignored = _pedestrians_and_distractors(video, rows, counts)
    boxes, tags = RawBoxes(rows.boxes(), rows.frames - 1, label), []
    if fields:
        is_stated = "visibility" in fields and rows.classes() is not None
        visibility = rows.column(VISIBILITY, -1) if is_stated else np.full(len(rows), -1)
        values, tag = np.unique(visibility, return_inverse=True)
        tags = [{"visibility": value} if value >= 0 else {} for value in values.tolist()]
        boxes = replace(boxes, tag=tag)
    total = int((is_object | is_ignored).sum())
    return Listing(
        boxes[is_object],
        [image.key for image in images],
        [(name, id) for id, name in enumerate(names, 1)] if names else [_PEDESTRIAN_KEY],
        total,
        scored=0 if np.isin(confidence, (-1, 0, 1)).all() else total,
        regions=replace(boxes, is_single_object=np.ones(len(rows)))[is_ignored],
        images=images,
        tags=tags,
    )


def read_detections(video: Video, rows: Rows, floor: float) -> Listing:
    if video.place == TRUTH:
        raise MissingScoreError(
            f"{video.path} is a ground truth, and has no scores. Are --gt and --dt swapped?"
        )
    if rows.has_conformal_boxes():
        raise DataError(
            f"{video.path} was written by `cpb apply`, as the + before its widths shows, and no "
            "longer has the detector's own boxes. Give the file that `apply` read."
        )
    _refuse_other_classes(rows)
    try:
        scores = validate_scores(rows.column(CONFIDENCE, np.nan))
    except InvalidValue as fault:
        raise fault.as_error(
            rows.place(fault.row), "The seventh value must be its score."
        ) from None
    images = video.images(max(video.length or 0, int(rows.frames.max(initial=0))))
    kept = np.flatnonzero(scores >= floor)
    boxes = RawBoxes(rows.boxes(), rows.frames - 1, np.zeros(len(rows), np.int64), scores)[kept]
    return Listing(
        boxes,
        [image.key for image in images],
        [_PEDESTRIAN_KEY],
        total=len(rows),
        scored=len(rows),
        regions=boxes[:0],
        images=images,
        rows=kept,
    )


def _pedestrians_and_distractors(video: Video, rows: Rows, counts: Mask) -> tuple[Mask, Mask]:
    classes = rows.classes()
    if classes is None or not classes.any():  # some converters write 0 for the only class
        return counts, np.zeros(len(rows), bool)
    is_pedestrian = classes == _PEDESTRIAN
    distractors = _MOT20_DISTRACTORS if video.name.startswith("MOT20") else _DISTRACTORS
    # MOTChallenge gives every other class a confidence of 0.
    if others := np.unique(classes[counts & ~is_pedestrian]).tolist():
        log.warning(
            f"{video.path} has boxes of class {listed(others)}. MOTChallenge judges only class 1, "
            f"the pedestrian. If the classes are your own, name them in {CLASS_NAMES}, one a line."
        )
    return counts & is_pedestrian, np.isin(classes, distractors)


def _own_labels(rows: Rows, names: list[str]) -> Ints:
    classes = rows.classes()
    if classes is None:
        classes = np.full(len(rows), 1 if len(names) == 1 else -1)
    is_named = (classes >= 1) & (classes <= len(names))
    if not is_named.all():
        raise DataError(
            f"{rows.place(int(is_named.argmin()))}: the eighth value must be a class from 1 to "
            f"{len(names)}, as {CLASS_NAMES} lists them. {REMEDY}"
        )
    return classes - 1


def _refuse_other_classes(rows: Rows) -> None:
    """Some trackers write a class in the eighth column. Their cars must not pass for people."""
    classes = rows.classes()
    if classes is not None and len(ids := np.unique(classes[classes >= 0]).tolist()) > 1:
        raise DataError(
            f"{rows.path} has the classes {listed(ids)} in its eighth column, and MOTChallenge's "
            "detections are all pedestrians. Keep only their rows, or save the file as a CSV with "
            "the header image,id,left,top,width,height,score,class_id and a video column."
        )
