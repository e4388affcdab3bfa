"""Choosing the score threshold and the shape that flag the least of each picture.

Any choice gives a valid guarantee, as the final quantile comes from other images. So the search
is free to be approximate.
"""

import math

from cpb.conformal.rule import AnyShape
from cpb.conformal.shapes import fixed_shape
from cpb.dataset import Dataset
from cpb.settings import Settings
from cpb.units import Units


def lowest_threshold(data: Dataset, settings: Settings) -> float:
    """The given threshold, or else one that every detection passes."""
    if settings.score_threshold is not None:
        return settings.score_threshold
    return float(math.floor(data.detections.scores.min(initial=0)))


def cheapest(data: Dataset, units: Units, settings: Settings) -> tuple[float, AnyShape]:
    return lowest_threshold(data, settings), fixed_shape(settings.method)
