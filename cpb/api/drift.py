from typing import Any

import cpb.render.drift  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.conformal.profile import profile
from cpb.evaluation.drift import Drift, drift_between
from cpb.io.inputs import Input
from cpb.io.new_detections import read_new_detections
from cpb.support.arrays import factorise
from cpb.support.errors import DataError
from cpb.support.paths import PathLike


def drift(
    margins: Margins | PathLike, dt: Input, *, config: PathLike | None = None, **options: Any
) -> Drift:
    """Compare new detections with those that the margins were calibrated on."""
    loaded, settings = with_margins("drift", margins, options, config)
    new = read_new_detections(loaded, dt, settings)
    if not new.total:
        raise DataError(
            f"{new.label} has no detections, so there is nothing to compare. Check the path."
        )
    by_video = loaded.guarantee.unit == "video"
    units = [video if by_video and video else row for row, video in enumerate(new.images.videos)]
    now = None
    if len(new.detections):
        classes, before = len(loaded.classes.names), loaded.summary.profile
        now = profile(new.detections, factorise(units)[1], classes, before)
    return drift_between(loaded, now, new.left_out)
