"""A truth and detections to evaluate, with or without a margin file."""

import dataclasses
import logging
from pathlib import Path

from msgspec.structs import replace

from cpb.conformal.margins import Margins
from cpb.data.dataset import Dataset
from cpb.io.inputs import Input
from cpb.io.joining.loading import dataset, join
from cpb.io.joining.truth import Truth
from cpb.settings.combined import Settings

log = logging.getLogger("cpb")


def load_for_evaluation(
    truth: Truth, dt: Input, settings: Settings, floor: float, margins: Margins | None
) -> Dataset:
    """The detections that score `floor` or more. With `margins`, under that file's labels."""
    if margins is None:
        joined = join(truth, dt, settings, floor)
        joined.file.convention.check_box_format(settings.box_format, joined.file.label)
        return dataset(joined, settings, truth.classes().chosen(settings))
    known, index = margins.classes, margins.settings.dt_index
    classes = truth.classes().aligned_to(known, bool(settings.classes))
    if index or not classes.ids:
        classes = replace(classes, ids=known.ids)
    # Without ids in the truth, the calibration's index is all there is. It joins by name, so one
    # that is out of date finds no image.
    if index and truth.file.is_bdd and settings.dt_index is None and Path(index).is_file():
        settings = dataclasses.replace(settings, dt_index=index)
    joined = join(truth, dt, settings, floor, margins.settings.image_size)
    if settings.box_format != margins.settings.box_format:
        joined.file.convention.check_box_format(settings.box_format, joined.file.label)
    data, keys = dataset(joined, settings, classes), joined.file.listing.class_keys
    here, in_apply = (
        t.labels_of(keys, settings) for t in (data.classes, joined.index.classes(known))
    )
    if ((here != in_apply) & (here >= 0) & (here < len(known.names))).any():
        log.warning(
            f"The class ids of {joined.file.label} mean other classes here than in the "
            "calibration. `cpb apply` will misread them unless it is given --dt-index "
            f"{truth.file.label}."
        )
    return data
