from pathlib import Path
from typing import Any

from cpb.arrays import factorised, sifted, tallied
from cpb.boxes import is_empty
from cpb.classes import UNLISTED, UNSELECTED
from cpb.conformal.margins import Margins
from cpb.conformal.profile import profile
from cpb.errors import DataError
from cpb.evaluation.drift import Drift, drift_between
from cpb.files import PathLike
from cpb.formats.listing import Request, plain_id
from cpb.formats.reading import read
from cpb.inputs.index import Index
from cpb.inputs.unlabelled import Unlabelled
from cpb.operations.stored import with_margins


def drift(
    margins: Margins | PathLike, dt: PathLike, *, config: PathLike | None = None, **options: Any
) -> Drift:
    """Compare new detections with those that the margins were calibrated on."""
    loaded, settings = with_margins("drift", margins, options, config)
    file = read(Path(dt), Request(settings.threshold), settings)
    listing, reader = file.listing, Unlabelled(loaded, settings, Index.of(settings))
    if not listing.total:
        raise DataError(f"{dt} has no detections, so there is nothing to compare. Check the path.")
    reader.classes.check_ids_have_names(listing.class_keys, settings, file.label)
    label = reader.classes.labels_of(listing.class_keys, settings, file.is_bdd)
    found, _ = reader.detections(listing, label, file.convention, file.label)
    kept, dropped = sifted(
        of_unlisted_classes=found.label == UNLISTED,
        of_unselected_classes=found.label == UNSELECTED,
        empty=is_empty(found.corners),
    )
    left_out = tallied(dropped) + listing.detections_left_out
    by_video = loaded.guarantee.unit == "video"
    units = [
        (by_video and key[1]) or key if isinstance(key, tuple) else plain_id(key)
        for key in listing.image_keys
    ]
    now = None
    if kept.any():
        classes, before = len(loaded.classes.names), loaded.summary.profile
        now = profile(found[kept], factorised(units)[1], classes, before)
    return drift_between(loaded, now, left_out)
