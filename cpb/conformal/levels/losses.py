"""From how far the boxes must grow to cover each object, to what each image loses."""

from collections.abc import Callable

import numpy as np

from cpb.conformal.methods.shape import Shape
from cpb.conformal.quantile import Ranking, Risk, Sample
from cpb.conformal.union import Growth
from cpb.data.boxes import OUTWARD
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.support.arrays import Floats
from cpb.support.parallel import in_blocks


class ImagesWithObjects:
    """The images that take part at the levels that count misses."""

    def __init__(self, data: Dataset, units: Units) -> None:
        counts = data.objects_per_image()
        self.images = np.flatnonzero(counts)
        self.counts = counts[self.images]
        self.of_object = (np.cumsum(counts > 0) - 1)[data.objects.image]
        self.sample = Sample(units.of_image[self.images], units.are_small)


# Ranks images, given the t that covers each of their objects.
RankImages = Callable[[ImagesWithObjects, Floats], Ranking]
# Estimates those values of t quickly, for some data and a shape.
EstimateNeeded = Callable[[Dataset, Shape], Floats]
# The t that has the guarantee at a risk; infinite if there is none.
FindThreshold = Callable[[Risk], float]


def needed_per_object(data: Dataset, shape: Shape, exact: bool = True) -> Floats:
    """The smallest t at which the detections of its class cover each object."""
    objects = data.objects
    return growth_of(data, shape).needed(objects.corners, data.groups(objects), exact=exact)


def growth_of(data: Dataset, shape: Shape) -> Growth:
    """The detections as they grow with t, grouped by image and class."""
    found = data.detections

    def block(rows: slice) -> tuple[Floats, Floats]:
        shift, scale = shape.shift_and_scale(found[rows])
        return found.corners[rows] + shift * OUTWARD, scale

    start, scale = map(np.concatenate, zip(*in_blocks(block, len(found))))
    return Growth(start, scale, data.groups(found))


def needed_at_best(data: Dataset) -> Floats:
    """Like `needed_per_object`, but it only tells finite (0) from infinite."""
    return np.where(np.isin(data.groups(data.objects), data.groups(data.detections)), 0, np.inf)
