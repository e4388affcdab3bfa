"""The detections and objects that overlap enough to be a pair."""

from typing import NamedTuple

import numpy as np

from cpb.boxes import SLACK, Floats, Ints, Mask, areas, intersections, ious, widths
from cpb.errors import DataError
from cpb.sweep import Sweep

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


def candidates(
    found: Floats,
    found_group: Ints,
    true: Floats,
    true_group: Ints,
    least_iou: float,
    groups_per_image: int = 1,
) -> Edges:
    # At IoU 0.5 or more the object's centre is inside the detection; below, not far outside.
    outside = max(0.5 / least_iou - 1, 0) if least_iou else np.inf
    reach = widths(found) * (outside + 1e-6) + SLACK
    crowding = np.zeros(int(found_group.max(initial=0)) // groups_per_image + 1, np.int64)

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

    sweep = Sweep(true_group, (true[:, 0] + true[:, 2]) / 2)
    low, high = found[:, 0] - reach, found[:, 2] + reach
    return Edges.joined(sweep.visit(found_group, low, high, overlapping))


def in_regions(
    found: Floats, found_group: Ints, regions: Floats, region_group: Ints, least_share: float
) -> Ints:
    """The detections that have `least_share` of their area inside one region of their group."""

    def inside(region: Ints, detection: Ints) -> Ints:
        boxes = found.take(detection, axis=0)
        share = intersections(boxes, regions.take(region, axis=0)) / areas(boxes)
        return detection[share >= least_share - _RATIO_SLACK]

    reach = SLACK if least_share >= 0.5 else np.inf
    sweep = Sweep(found_group, (found[:, 0] + found[:, 2]) / 2)
    low, high = regions[:, 0] - reach, regions[:, 2] + reach
    return np.concatenate(sweep.visit(region_group, low, high, inside))
