"""Which detections are right, for the confidence metrics and the calibrators."""

from dataclasses import dataclass, replace

import numpy as np

from cpb.arrays import rank_in_group
from cpb.boxes import Boxes, Floats, Ints, box_hashes, ious
from cpb.dataset import Dataset
from cpb.matching.matches import match
from cpb.settings import Settings


@dataclass(frozen=True)
class Outcomes:
    """The detections that count: those in ignore regions take no part."""

    found: Boxes
    right: Floats  # 1 for a true positive, else 0
    iou: Floats  # of a true positive, else 0
    objects_per_class: Ints


def outcomes(data: Dataset, settings: Settings, floor: float) -> Outcomes:
    data = data.above(floor)
    if settings.confidence_cap is not None:
        found = data.detections
        rank = rank_in_group(found.image, np.lexsort((box_hashes(found.corners), -found.scores)))
        data = replace(data, detections=found[rank < settings.confidence_cap])
    matches = match(data, settings.confidence_iou, settings.confidence_matcher)
    iou = np.zeros(len(data.detections))
    iou[matches.paired] = ious(matches.found.corners, matches.true.corners)
    counted = ~matches.ignored
    objects = np.bincount(data.objects.label, minlength=len(data.classes.names))
    right = matches.paired[counted].astype(float)
    return Outcomes(data.detections[counted], right, iou[counted], objects)
