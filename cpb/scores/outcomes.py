"""Which detections are right, for the confidence metrics and the calibrators."""

from dataclasses import dataclass, replace

import numpy as np

from cpb.data.boxes import Boxes, box_hashes, ious
from cpb.data.dataset import Dataset
from cpb.matching.matches import match
from cpb.settings.confidence import OutcomeSettings
from cpb.support.arrays import Floats, Ints, Mask, rank_in_group
from cpb.support.parallel import in_blocks


@dataclass(frozen=True)
class Outcomes:
    """The detections that count. Those that a region or an ignored object excuses do not."""

    found: Boxes
    right: Floats  # 1 for a true positive, else 0
    iou: Floats  # of a true positive, else 0
    objects_per_class: Ints
    within_cap: Mask  # of all the detections above the floor


def outcomes(data: Dataset, settings: OutcomeSettings, floor: float) -> Outcomes:
    data = data.above(floor)
    found = data.detections
    within_cap = np.ones(len(found), bool)
    if settings.confidence_cap is not None:
        rank = rank_in_group(found.image, np.lexsort((box_hashes(found.corners), -found.scores)))
        within_cap = rank < settings.confidence_cap
    return outcomes_of(data, within_cap, settings)


def outcomes_of(
    data: Dataset, within_cap: Mask, settings: OutcomeSettings, ties_by_order: bool = False
) -> Outcomes:
    """The outcomes when only the detections `within_cap` take part."""
    data = replace(data, detections=data.detections[within_cap])
    matches = match(data, settings.confidence_iou, settings.confidence_matcher, ties_by_order)
    iou = np.zeros(len(data.detections))
    paired = np.flatnonzero(matches.paired)

    def measure_pairs(some: slice) -> None:
        rows = paired[some]
        true = data.objects.corners.take(matches.partner[rows], axis=0)
        iou[rows] = ious(data.detections.corners.take(rows, axis=0), true)

    in_blocks(measure_pairs, len(paired))
    counted = ~matches.ignored
    objects = np.bincount(data.objects.label, minlength=len(data.classes.names))
    right = matches.paired[counted].astype(float)
    return Outcomes(data.detections[counted], right, iou[counted], objects, within_cap)
