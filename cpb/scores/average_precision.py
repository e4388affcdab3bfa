"""COCO's AP, on cpb's own greedy matching and with no cap on detections."""

import numpy as np
from msgspec import Struct

from cpb.arrays import rows_by_value
from cpb.boxes import Floats, Ints
from cpb.dataset import Dataset
from cpb.matching.matches import match

_IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


class AveragePrecision(Struct):
    ap: float
    ap50: float
    ap75: float


def average_precision(data: Dataset) -> AveragePrecision | str:
    """AP, or the reason why there is none."""
    found = data.detections
    objects = np.bincount(data.objects.label, minlength=len(data.classes.names))
    if not objects.any():
        return "the truth has no objects"
    # Equal scores go by image and then by their order in the file, as in pycocotools.
    order = np.lexsort((_image_order(data)[found.image], -found.scores))
    ranked = {label: order[rows] for label, rows in rows_by_value(found.label[order]).items()}
    means = []
    for iou in _IOUS.tolist():
        matches = match(data, iou, "greedy", ties_by_order=True)
        per_class = []
        for label in np.flatnonzero(objects).tolist():
            rows = ranked.get(label, order[:0])
            hits = np.cumsum(matches.paired[rows[~matches.ignored[rows]]], dtype=np.int64)
            per_class.append(_area_under_curve(hits, objects[label]))
        means.append(float(np.mean(per_class)))
    return AveragePrecision(float(np.mean(means)), means[0], means[5])


def _area_under_curve(hits: Ints, objects: int) -> float:
    precision: Floats = hits / np.arange(1, len(hits) + 1)
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    return float(envelope[np.searchsorted(hits / objects, _RECALLS)].mean())


def _image_order(data: Dataset) -> Ints:
    ids = data.images.ids
    if all(isinstance(id, int) for id in ids):
        return np.argsort(np.argsort(np.array(ids, object)))
    return data.images.ranks
