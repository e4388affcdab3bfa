"""Noticing that the default score threshold hides objects that the detector did find."""

import numpy as np
from msgspec import Struct

from cpb.data.dataset import Dataset
from cpb.matching.matches import match
from cpb.settings.matching import MatchingSettings

LOWEST_ADVISED = 0.05
_STEP = 0.05
_LEAST_GAIN = 0.15  # of all objects
_MOST_FALSE_FOR_EACH_GAINED = 0.5


class AtThreshold(Struct):
    score_threshold: float
    detected: int
    false_detections: int


class ThresholdAdvice(Struct):
    objects: int
    now: AtThreshold
    better: AtThreshold


def advise_threshold(data: Dataset, settings: MatchingSettings) -> ThresholdAdvice | None:
    """A lower threshold that detects far more objects for few more false boxes, if there is one."""
    scores, threshold = data.detections.scores, settings.threshold
    if np.count_nonzero(scores < threshold) < _LEAST_GAIN * len(data.objects):
        return None
    # Greedy matching goes down the scores, so one run gives the counts at every threshold.
    ranked = match(data, settings.iou, "greedy")

    def net_gain(cut: float) -> int:
        added = (scores >= cut) & (scores < threshold)
        return int((added & ranked.paired).sum() - (added & ranked.spurious).sum())

    def counted_at(cut: float) -> AtThreshold:
        counts = match(data.above(cut), settings.iou, settings.matcher).counts()
        return AtThreshold(cut, counts.pairs, counts.spurious)

    cuts = np.arange(threshold, LOWEST_ADVISED - 1e-9, -_STEP).round(2).tolist()
    best = max(cuts, key=net_gain)
    if net_gain(best) < (1 - _MOST_FALSE_FOR_EACH_GAINED) * _LEAST_GAIN * len(data.objects):
        return None
    now, better = counted_at(threshold), counted_at(best)
    gained, false = better.detected - now.detected, better.false_detections - now.false_detections
    if gained < _LEAST_GAIN * len(data.objects) or false > _MOST_FALSE_FOR_EACH_GAINED * gained:
        return None
    return ThresholdAdvice(len(data.objects), now, better)
