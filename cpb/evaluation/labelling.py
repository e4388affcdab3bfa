"""About how much new data to label: for a verdict on the margins, and for new margins."""

import math

from msgspec import Struct

from cpb.conformal.levels import LEVELS
from cpb.conformal.margins import Margins
from cpb.conformal.quantile import target_of
from cpb.evaluation.verdict import round_up_to_two_digits, units_to_confirm

_LUCK_IN_ALPHAS = 0.2  # the standard deviation of coverage that is advised, as a share of alpha


class LabelsNeeded(Struct):
    """Numbers of units with objects."""

    unit: str
    for_verdict: int
    for_calibration: int


def estimate_labels_needed(margins: Margins) -> LabelsNeeded:
    settings, guarantee, detected = margins.settings, margins.guarantee, margins.summary.detected
    level, alpha = LEVELS[settings.level], settings.alpha
    unit = "image" if guarantee.unit == "box" else guarantee.unit
    # A unit is worth more than one item, and far less than all of its own, as they err together.
    # How alike their detection is stands in for how alike their coverage is.
    items_per_unit = 1.0
    if detected is not None and detected.n and not settings.per_unit:
        items_per_unit = min(
            detected.effective_size / detected.effective_units,
            math.sqrt(guarantee.n / guarantee.units),
        )
    for_verdict = units_to_confirm(guarantee.chance or target_of(alpha), items_per_unit)
    for_calibration: float = level.units_needed(settings)
    if unit in ("image", "scene"):  # these are cheap, so the advice goes beyond the minimum
        steady = (1 - alpha) / (alpha * _LUCK_IN_ALPHAS**2) / items_per_unit
        for_calibration = max(for_calibration, steady)
    return LabelsNeeded(unit, *map(round_up_to_two_digits, (for_verdict, for_calibration)))
