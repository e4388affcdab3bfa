"""The detections and objects that overlap enough to be a pair."""

from typing import NamedTuple

import numpy as np

from cpb.data.boxes import SLACK, areas, intersections, ious
from cpb.matching.sweep import Sweep
from cpb.support.arrays import Floats, Ints, Mask
from cpb.support.errors import DataError

MOST_CANDIDATES_PER_IMAGE = 5_000_000
_RATIO_SLACK = 1e-10  # an IoU exactly on the threshold passes, however it was rounded


class Edges(NamedTuple):
    """Candidate pairs."""

    detection: Ints
    truth: Ints
    iou: Floats

    def take(self, rows: Ints | Mask) -> "Edges":
        return Edges(self.detection[rows], self.truth[rows], self.iou[rows])

    @staticmethod
    def joined(parts: list["Edges"]) -> "Edges":
        return Edges(*map(np.concatenate, zip(*parts)))


def candidate_pairs(
    found: Floats,
    found_group: Ints,
    true: Floats,
    true_group: Ints,
    least_iou: float,
    groups_per_image: int = 1,
) -> Edges:
    # At IoU 0.5 or more the object's centre is inside the detection; below, not far outside.
    outside = max(0.5 / least_iou - 1, 0) if least_iou else np.inf
    crowding = np.zeros(int(found_group.max(initial=0)) // groups_per_image + 1, np.int64)

    def reach(rows: slice, axis: int) -> Floats:
        return (found[rows, axis + 2] - found[rows, axis]) * (outside + 1e-6) + SLACK

    def overlapping(detection: Ints, truth: Ints) -> Edges:
        overlap = ious(found.take(detection, axis=0), true.take(truth, axis=0))
        edges = Edges(detection, truth, overlap)
        edges = edges.take(np.flatnonzero(overlap >= least_iou - _RATIO_SLACK))
        image = found_group[edges.detection] // groups_per_image
        np.add.at(crowding, image, 1)
        if crowding[image].max(initial=0) > MOST_CANDIDATES_PER_IMAGE:
            raise DataError(
                f"In one image, detections and objects overlap in more than "
                f"{MOST_CANDIDATES_PER_IMAGE:,} ways. Check that the boxes name their images, "
                "apply non-maximum suppression, or raise --score-threshold."
            )
        return edges

    return Edges.joined(Sweep(true_group, true).visit(found_group, found, reach, overlapping))


def in_regions(
    found: Floats, found_group: Ints, regions: Floats, region_group: Ints, least_share: float
) -> Ints:
    """The detections that have `least_share` of their area inside one region of their group."""

    def inside(region: Ints, detection: Ints) -> Ints:
        boxes = found.take(detection, axis=0)
        share = intersections(boxes, regions.take(region, axis=0)) / areas(boxes)
        return detection[share >= least_share - _RATIO_SLACK]

    def reach(rows: slice, axis: int) -> float:
        """With half its area inside, a detection has its centre inside; with less, it touches."""
        if least_share >= 0.5:
            return SLACK
        longest = (found[:, axis + 2] - found[:, axis]).max(initial=0)
        return float(longest) / 2 + SLACK if least_share > _RATIO_SLACK else np.inf

    return np.concatenate(Sweep(found_group, found).visit(region_group, regions, reach, inside))
