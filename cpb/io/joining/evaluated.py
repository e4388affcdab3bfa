"""A truth and detections to evaluate, with or without a margin file."""

import dataclasses
import logging
from pathlib import Path

from msgspec.structs import replace

from cpb.conformal.guards import check_scores
from cpb.conformal.margins import Margins
from cpb.data.dataset import Dataset
from cpb.io.inputs import Input
from cpb.io.joining.loading import build_dataset, join_detections
from cpb.io.joining.truth import Truth
from cpb.settings.combined import Settings

log = logging.getLogger("cpb")


def load_for_evaluation(
    truth: Truth, dt: Input, settings: Settings, floor: float, margins: Margins | None
) -> Dataset:
    """The detections that score `floor` or more. With `margins`, under that file's labels."""
    if margins is None:
        pair = join_detections(truth, dt, settings, floor)
        pair.file.convention.check_box_format(settings.box_format, pair.file.label)
        return build_dataset(pair, settings, truth.classes.chosen(settings))
    known, index = margins.classes_for(settings), margins.settings.dt_index
    classes = truth.classes.aligned_to(known, bool(settings.classes))
    if index or not classes.ids:
        classes = replace(classes, ids=known.ids)
    # Without ids in the truth, the calibration's index is all there is. It joins by name, so one
    # that is out of date finds no image.
    if (
        index
        and not truth.file.traits.has_ids
        and settings.dt_index is None
        and Path(index).is_file()
    ):
        settings = dataclasses.replace(settings, dt_index=index)
    pair = join_detections(truth, dt, settings, floor, margins.settings.image_size, known.ids)
    if settings.box_format != margins.settings.box_format:
        pair.file.convention.check_box_format(settings.box_format, pair.file.label)
    data, keys = build_dataset(pair, settings, classes), pair.file.listing.class_keys
    scores = data.detections.scores
    check_scores(scores[scores >= settings.threshold], margins.summary, pair.file.label)
    here, in_apply = (
        t.labels_of(keys, settings) for t in (data.classes, pair.index.classes(known))
    )
    if ((here != in_apply) & (here >= 0) & (here < len(known.names))).any():
        is_yolo = truth.file.traits.counts_classes_from_zero
        remedy = "--class-offset" if is_yolo else f"--dt-index {truth.file.label}"
        log.warning(
            f"The class ids of {pair.file.label} mean other classes here than in the "
            f"calibration. For such files, `cpb apply` needs {remedy}."
        )
    return data
