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
    """Candidate pairs, as the edges of a graph between detections and objects."""

    detection: Ints
    truth: Ints
    iou: Floats

    def take(self, rows: Ints | Mask) -> "Edges":
        return Edges(self.detection[rows], self.truth[rows], self.iou[rows])

    def at_least(self, iou: float) -> "Edges":
        return self.take(np.flatnonzero(reaches(self.iou, iou)))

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
    """Every detection and object of one group whose IoU is `least_iou` or more."""
    # At IoU 0.5 or more the detection's centre is inside the object; below, not far outside.
    outside = max(0.5 / least_iou - 1, 0) if least_iou else np.inf
    candidates_per_image = np.zeros(
        int(found_group.max(initial=0)) // groups_per_image + 1, np.int64
    )

    def reach(rows: slice, axis: int) -> Floats:
        return (true[rows, axis + 2] - true[rows, axis]) * (outside + 1e-6) + SLACK

    def keep_overlapping(truth: Ints, detection: Ints) -> Edges:
        overlap = ious(found.take(detection, axis=0), true.take(truth, axis=0))
        edges = Edges(detection, truth, overlap).at_least(least_iou)
        image = found_group[edges.detection] // groups_per_image
        np.add.at(candidates_per_image, image, 1)
        if candidates_per_image[image].max(initial=0) > MOST_CANDIDATES_PER_IMAGE:
            raise DataError(
                f"In one image, detections and objects overlap in more than "
                f"{MOST_CANDIDATES_PER_IMAGE:,} ways. Check that the boxes name their images, "
                "apply non-maximum suppression, or raise --score-threshold."
            )
        return edges

    return Edges.joined(Sweep(found_group, found).visit(true_group, true, reach, keep_overlapping))


def shares_in_regions(
    found: Floats, found_group: Ints, regions: Floats, region_group: Ints, least_share: float
) -> tuple[Ints, Floats]:
    """The detections with `least_share` of their area in a region of their group, and that share.

    A detection is listed once for each such region.
    """
    rows = np.flatnonzero(np.isin(found_group, region_group))
    if not len(rows):
        return rows, np.zeros(0)
    found, found_group = found.take(rows, axis=0), found_group[rows]

    def inside(region: Ints, detection: Ints) -> tuple[Ints, Floats]:
        boxes = found.take(detection, axis=0)
        share = intersections(boxes, regions.take(region, axis=0)) / areas(boxes)
        is_inside = reaches(share, least_share)
        return rows[detection[is_inside]], share[is_inside]

    def reach(_: slice, axis: int) -> float:
        """With half its area inside, a detection has its centre inside; with less, it touches."""
        if least_share >= 0.5:
            return SLACK
        longest = (found[:, axis + 2] - found[:, axis]).max(initial=0)
        return float(longest) / 2 + SLACK if least_share > _RATIO_SLACK else np.inf

    detections, shares = zip(*Sweep(found_group, found).visit(region_group, regions, reach, inside))
    return np.concatenate(detections), np.concatenate(shares)


def reaches(ratio: Floats, threshold: float) -> Mask:
    return ratio >= threshold - _RATIO_SLACK
