"""From what each object needs to what levels `image` and `recall` rank."""

import numpy as np

from cpb.boxes import OUTWARD, Floats, Ints
from cpb.conformal.quantile import Ranking, Sample, exact
from cpb.conformal.shapes import Shape
from cpb.conformal.union import Growth
from cpb.dataset import Dataset
from cpb.parallel import in_blocks
from cpb.settings import Settings
from cpb.units import Units


def needed_per_object(data: Dataset, shape: Shape, exact: bool = True) -> Floats:
    """The smallest t at which the detections of its class cover each object."""
    found, objects = data.detections, data.objects

    def block(rows: slice) -> tuple[Floats, Floats]:
        shift, scale = shape.shift_and_scale(found[rows])
        return found.corners[rows] + shift * OUTWARD, scale

    start, scale = map(np.concatenate, zip(*in_blocks(block, len(found))))
    start, true = shape.for_union(start, objects.corners)
    return Growth(start, scale, data.groups(found)).needed(true, data.groups(objects), exact=exact)


def needed_at_best(data: Dataset) -> Floats:
    """Like `needed_per_object`, but it only tells finite (0) from infinite."""
    return np.where(np.isin(data.groups(data.objects), data.groups(data.detections)), 0, np.inf)


def objects_required(counts: Ints, beta: float) -> Ints:
    """How many of `counts` objects make a share of 1 - beta, in exact arithmetic."""
    share = 1 - exact(beta)
    distinct, at = np.unique(counts, return_inverse=True)
    required = [-(-count * share.numerator // share.denominator) for count in distinct.tolist()]
    return np.array(required, np.int64)[at]


class ImagesWithObjects:
    """The images that take part at levels `image` and `recall`."""

    def __init__(self, data: Dataset, units: Units) -> None:
        counts = data.objects_per_image()
        self.images = np.flatnonzero(counts)
        self.counts = counts[self.images]
        self.of_object = (np.cumsum(counts > 0) - 1)[data.objects.image]
        self.sample = Sample(units.of_image[self.images])

    def scores(self, needed: Floats, beta: float) -> Floats:
        """The smallest t at which a share 1 - beta of each image's objects is covered."""
        order = np.argsort(needed)
        order = order[np.argsort(self.of_object[order], kind="stable")]
        starts = np.cumsum(self.counts) - self.counts
        scores: Floats = needed[order[starts + objects_required(self.counts, beta) - 1]]
        return scores

    def ranking(self, needed: Floats, settings: Settings) -> Ranking:
        if settings.level == "recall":
            return Ranking(needed, self.sample, self.of_object)
        return Ranking(self.scores(needed, settings.beta), self.sample)

    def hopeless_share(self, needed: Floats, settings: Settings) -> float:
        """The loss that no margin removes: objects with no detection of their class."""
        if settings.level == "recall":
            return float((np.bincount(self.of_object, np.isinf(needed)) / self.counts).mean())
        return float(np.isinf(self.scores(needed, settings.beta)).mean())
