from pathlib import Path
from typing import Any

import cpb.render.drift  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.conformal.profile import profile
from cpb.data.boxes import is_empty
from cpb.data.classes import UNLISTED, UNSELECTED
from cpb.data.keys import plain_id
from cpb.evaluation.drift import Drift, drift_between
from cpb.io.joining.index import Index
from cpb.io.listing import Request
from cpb.io.reading import read
from cpb.io.unlabelled import Unlabelled
from cpb.support.arrays import count_by_reason, drop_by_reason, factorise
from cpb.support.errors import DataError
from cpb.support.paths import PathLike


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
    kept, dropped = drop_by_reason(
        of_unlisted_classes=found.label == UNLISTED,
        of_unselected_classes=found.label == UNSELECTED,
        empty=is_empty(found.corners),
    )
    left_out = count_by_reason(dropped) + listing.detections_left_out
    by_video = loaded.guarantee.unit == "video"
    units = [
        (by_video and key[1]) or key if isinstance(key, tuple) else plain_id(key)
        for key in listing.image_keys
    ]
    now = None
    if kept.any():
        classes, before = len(loaded.classes.names), loaded.summary.profile
        now = profile(found[kept], factorise(units)[1], classes, before)
    return drift_between(loaded, now, left_out)
