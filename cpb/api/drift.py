from typing import Any

import numpy as np

import cpb.render.drift  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.evaluation.drift import Drift, find_drift
from cpb.io.inputs import Input
from cpb.io.new_detections import read_new_detections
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
    seen = np.ones(len(new.images), bool) if new.lists_all_images else None
    return find_drift(loaded, new.detections, new.images, seen, new.left_out)
