"""Which true boxes the conformal boxes cover, as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpb.boxes import SIDES, Boxes, Floats, Ints, Mask, areas, contains, sides_covered
from cpb.conformal import union
from cpb.conformal.image_scores import objects_required
from cpb.conformal.rule import Enlarged, Rule
from cpb.dataset import Dataset
from cpb.matching.matches import Matches
from cpb.settings import Settings


def promised(settings: Settings) -> tuple[str, ...]:
    """The measures that the level gives a guarantee for."""
    if settings.level == "coordinate":
        return SIDES
    return ("both",) if settings.inner else (settings.level,)


def enlarged(rule: Rule, found: Boxes, image_sizes: Floats, settings: Settings) -> Enlarged:
    return rule.enlarge(found, image_sizes[found.image] if settings.clip else None)


def pair_measures(boxes: Enlarged, true: Floats) -> dict[str, Mask]:
    """For each pair: whether each side, the box and, if there is one, the inner box hold."""
    sides = sides_covered(boxes.outer, true).T
    measures = dict(zip(SIDES, sides)) | {"box": sides[0] & sides[1] & sides[2] & sides[3]}
    if boxes.inner is not None:
        measures["inner"] = np.isnan(boxes.inner[:, 0]) | contains(true, boxes.inner)
        measures["both"] = measures["box"] & measures["inner"]
    return measures


def image_measures(data: Dataset, covered: Mask, beta: float) -> dict[str, Floats | Mask]:
    """For each image with objects: whether enough of them are `covered`, and their share."""
    counts = data.objects_per_image()
    hits = np.bincount(data.objects.image, covered, len(counts))[counts > 0]
    counts = counts[counts > 0]
    return {"image": hits >= objects_required(counts, beta), "recall": hits / counts}


def excess_area(outer: Floats, true: Floats) -> float | None:
    return float((areas(outer) / areas(true)).mean() - 1) if len(true) else None


@dataclass(frozen=True)
class Judgement:
    matches: Matches
    boxes: Enlarged  # one for each detection
    beta: float

    @cached_property
    def paired_boxes(self) -> Enlarged:
        rows, (outer, inner) = np.flatnonzero(self.matches.paired), self.boxes
        return Enlarged(outer.take(rows, axis=0), None if inner is None else inner[rows])

    @cached_property
    def pairs(self) -> dict[str, Mask]:
        return pair_measures(self.paired_boxes, self.matches.true.corners)

    @cached_property
    def objects(self) -> Mask:
        """Whether each object is inside the union of the boxes of its class."""
        data = self.matches.data
        covered = np.zeros(len(data.objects), bool)
        covered[self.matches.partner[self.matches.paired]] = self.pairs["box"]
        rest, groups = data.objects[~covered], data.groups(data.detections)
        covered[~covered] = union.covered(rest.corners, data.groups(rest), self.boxes.outer, groups)
        return covered

    @cached_property
    def images_with_objects(self) -> Ints:
        return np.flatnonzero(self.matches.data.objects_per_image())

    @cached_property
    def images(self) -> dict[str, Floats | Mask]:
        return image_measures(self.matches.data, self.objects, self.beta)

    def measure(self, name: str) -> tuple[Floats | Mask, Ints]:
        """A measure's value for each of its items, and the image of each."""
        if name == "objects":
            return self.objects, self.matches.data.objects.image
        if name in ("image", "recall"):
            return self.images[name], self.images_with_objects
        return self.pairs[name], self.matches.found.image
