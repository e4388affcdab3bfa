"""Noticing that detections would pair far better if their file were read another way."""

import logging
import shlex
from collections.abc import Iterator

from cpb.data.classes import ClassTable
from cpb.io.joining.interpretations import Interpretation, Trial
from cpb.io.joining.truth import Truth
from cpb.io.listing import BoxFile
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Ints
from cpb.support.errors import DataError

log = logging.getLogger("cpb")

_BOXES = {
    "xywh": "x, y, width, height",
    "xyxy": "corners (x1, y1, x2, y2)",
    "cxcywh": "centre x, centre y, width, height",
    "yxyx": "corners with y first (y1, x1, y2, x2)",
    "yxhw": "y, x, height, width",
}
_CLASSES = {
    "coco80": "COCO's 80 classes numbered without gaps",
    "coco": "COCO's class ids",
    "": "the truth's class ids",
}


def check_interpretation(
    truth: Truth, table: ClassTable, file: BoxFile, image: Ints, settings: ReadingSettings
) -> None:
    """Refuse if another reading pairs far more of a sample. `image` is each detection's image.

    `table` has all the truth's classes, so that --classes cannot hide a shift of ids.
    """
    trial = Trial(truth, table, file, image, settings)
    if not trial.most_pairs:
        return
    given = Interpretation(file.convention, settings.dt_classes, settings.class_offset or 0)
    best = _best_interpretation(trial, given)
    now, then = trial.paired(given), trial.paired(best)
    if not trial.is_far_better(then, now):
        if now.sum() < 0.02 * trial.most_pairs and trial.most_pairs >= 20:
            log.warning(
                f"Hardly any box of {file.label} overlaps an object of its class, and no other "
                "reading of the file helps. Check that both files use the same image sizes and "
                "class names."
            )
        return
    meanings, options = zip(*_differences(given, best, file.convention.is_fixed))
    message = (
        f"{file.label} seems to have {' and '.join(meanings)}: read that way, {then.sum():,} of "
        f"{len(now):,} sampled detections find an object, against {now.sum():,} now. "
        f"To read it that way: {' '.join(options)}"
    )
    # A user who spells out the default reading has seen this message, and overrules it.
    if (
        best.convention != given.convention
        and settings.box_format == given.convention.order == "xywh"
    ):
        best = best._replace(convention=given.convention)
    if settings.class_offset == 0:
        best = best._replace(dt_classes=given.dt_classes, class_offset=0)
    if best != given:
        raise DataError(message)
    log.warning(message)


def _best_interpretation(trial: Trial, given: Interpretation) -> Interpretation:
    """First the box format and the image ids, ignoring classes; then the class ids."""
    best = given
    for other in trial.other_box_formats(given):
        if trial.is_far_better(trial.overlapping(other), trial.overlapping(best)):
            best = other
    for other in trial.other_image_ids(given):
        # A tracker that lags also does a little better on the frame before.
        if trial.is_far_better(trial.overlapping(other), trial.overlapping(best), least_gain=0.2):
            best = other
    for other in trial.other_class_numberings(best):
        if trial.is_far_better(trial.paired(other), trial.paired(best)):
            best = other
    # A detector that mistakes one class for another also gains a little from a vote.
    voted = trial.classes_by_vote(best)
    return (
        voted
        if trial.is_far_better(trial.paired(voted), trial.paired(best), least_gain=0.2)
        else best
    )


def _differences(
    old: Interpretation, new: Interpretation, is_fixed: bool
) -> Iterator[tuple[str, str]]:
    """What the new reading says of the file, and the option for it."""
    if (order := new.convention.order) != old.convention.order:
        remedy = f"--box-format {order}"
        if is_fixed:
            remedy = f"(convert it to its format's {_BOXES[old.convention.order]})"
        yield f"boxes as {_BOXES[order]}", remedy
    if new.convention.normalised and not old.convention.normalised:
        yield "normalised coordinates", "--normalised"
    if old.convention.normalised and not new.convention.normalised:
        yield "pixel coordinates", "--no-normalised"
    if new.dt_classes != old.dt_classes:
        names = ",".join(new.dt_classes)
        yield (
            _CLASSES.get(names, "class ids in another order"),
            f"--dt-classes {shlex.quote(names)}",
        )
    if new.class_offset != old.class_offset:
        yield "an offset in its class ids", f"--class-offset {new.class_offset}"
    if new.image_ids == "stems":
        yield "file stems as image ids", "--image-ids stems"
    elif new.image_ids != old.image_ids:
        yield "image ids that are off by one", "--dt-index FILE, the COCO file that it was made for"
