"""Which true boxes the conformal boxes cover, as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpb.conformal import area, union
from cpb.conformal.label_sets import holds_true_class
from cpb.conformal.quantile import exact
from cpb.conformal.rule import Enlarged, Rule
from cpb.data.boxes import SIDES, areas, contains, extents, residuals, sides_covered
from cpb.matching.labelled import Labelled
from cpb.matching.matches import Matches
from cpb.support.arrays import Floats, Ints, Mask, map_rows


class Measure(NamedTuple):
    """A value from 0 to 1 for each pair, object or image."""

    values: Floats | Mask
    image: Ints


@dataclass(frozen=True)
class Coverage:
    labelled: Labelled
    rule: Rule | None  # without one, the detector's own boxes are judged
    beta: float
    shipped: Enlarged | None = None  # boxes to judge in place of those that the rule gives
    is_held_out: bool = False  # the shipped boxes are from other rules, which never saw them

    @cached_property
    def boxes(self) -> Enlarged:
        """One for each detection."""
        found, sizes = self.labelled.data.detections, self.labelled.data.images.sizes
        if self.shipped is not None:
            return self.shipped
        if self.rule is None:
            return Enlarged(found.corners, None)
        return self.rule.enlarge(found, sizes.take(found.image, axis=0))

    @property
    def matches(self) -> Matches:
        return self.labelled.matches

    @cached_property
    def paired_boxes(self) -> Enlarged:
        return self.boxes.take(np.flatnonzero(self.matches.paired))

    @cached_property
    def pairs(self) -> dict[str, Mask]:
        boxes, found, true = self.paired_boxes, self.matches.found, self.matches.true
        measures = pair_measures(boxes, true.corners)
        if boxes.label_sets is not None:
            measures["label"] = holds_true_class(boxes.label_sets, found.label, true.label)
            measures["box_and_label"] = measures["box"] & measures["label"]
        return measures

    @property
    def label_set_size(self) -> float | None:
        """The mean number of classes in the set of a pair."""
        members = self.paired_boxes.label_sets
        if members is None or not len(members):
            return None
        own_is_new = self.matches.found.label >= members.shape[1]
        return float((members.sum(axis=1) + own_is_new).mean())

    @cached_property
    def side_nonconformity(self) -> Floats:
        """For each pair: how far each side is above its quantile, or out of its box."""
        found, true = self.matches.found, self.matches.true.corners
        if self.rule is None or self.is_held_out:
            return residuals(self.paired_boxes.outer, true) / extents(found.corners)
        return self.rule.shape.nonconformity(found, true) - self.rule.outer_t(found)

    @cached_property
    def objects(self) -> Mask:
        """Whether each object is inside the union of the boxes of its class."""
        data = self.matches.data
        covered = np.zeros(len(data.objects), bool)
        covered[self.matches.partner[self.matches.paired]] = self.pairs.get(
            "box_and_label", self.pairs["box"]
        )
        rest, groups = data.objects[~covered], data.groups(data.detections)
        covered[~covered] = union.covered(rest.corners, data.groups(rest), self.boxes.outer, groups)
        return covered

    @cached_property
    def object_areas(self) -> Floats:
        """The share of each object's area that is inside the union of the boxes of its class."""
        data = self.labelled.data
        objects, groups = data.objects, data.groups(data.detections)
        return area.covered_shares(objects.corners, data.groups(objects), self.boxes.outer, groups)

    @cached_property
    def images_with_objects(self) -> Ints:
        return np.flatnonzero(self.labelled.data.objects_per_image())

    @cached_property
    def excess_area(self) -> float | None:
        """How much larger than its object a pair's box is, on average."""
        ratios = areas(self.paired_boxes.outer) / areas(self.matches.true.corners)
        return float(ratios.mean() - 1) if len(ratios) else None

    @property
    def measure_names(self) -> tuple[str, ...]:
        return (*self.pairs, "objects", "image", "recall", "detected")

    def measure(self, name: str) -> Measure:
        data = self.labelled.data
        if name in ("objects", "detected"):
            covered = self.objects if name == "objects" else ~self.matches.missed
            return Measure(covered, data.objects.image)
        if name in ("image", "recall", "pixel"):
            rows = self.images_with_objects
            counts = data.objects_per_image()[rows]
            held = self.object_areas if name == "pixel" else self.objects
            hits = np.bincount(data.objects.image, held, len(data.images))[rows]
            enough = hits >= objects_required(counts, self.beta)
            return Measure(enough if name == "image" else hits / counts, rows)
        return Measure(self.pairs[name], self.matches.found.image)


def pair_measures(boxes: Enlarged, true: Floats) -> dict[str, Mask]:
    """For each pair: whether each side, the box and, if there is one, the inner box hold."""
    sides = map_rows(sides_covered, boxes.outer, true).T
    measures = dict(zip(SIDES, sides)) | {"box": sides[0] & sides[1] & sides[2] & sides[3]}
    if boxes.inner is not None:
        measures["inner"] = np.isnan(boxes.inner[:, 0]) | contains(true, boxes.inner)
        measures["both"] = measures["box"] & measures["inner"]
    return measures


def objects_required(counts: Ints, beta: float) -> Ints:
    """How many of `counts` objects make a share of 1 - beta, in exact arithmetic."""
    share = 1 - exact(beta)
    distinct, at = np.unique(counts, return_inverse=True)
    required = [-(-count * share.numerator // share.denominator) for count in distinct.tolist()]
    return np.array(required, np.int64)[at]
