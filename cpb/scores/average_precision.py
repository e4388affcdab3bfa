"""COCO's AP, on cpb's own greedy matching and with no cap on detections."""

import numpy as np
from msgspec import Struct

from cpb.data.dataset import Dataset
from cpb.matching.matches import Matches, match
from cpb.scores.comparability import pycocotools_notes, within_coco_cap
from cpb.support.arrays import Floats, Ints, Mask, rows_by_value

_IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


class AveragePrecision(Struct, omit_defaults=True):
    ap: float
    ap50: float
    ap75: float
    notes: list[str] = []  # why pycocotools may give another figure


def average_precision(data: Dataset) -> AveragePrecision | str:
    """AP, or the reason why there is none."""
    found = data.detections
    objects = np.bincount(data.objects.label, minlength=len(data.classes.names))
    if not objects.any():
        return "the truth has no objects"
    # Equal scores go by image and then by their order in the file, as in pycocotools.
    order = np.lexsort((_image_order(data)[found.image], -found.scores))
    ranked = {label: order[rows] for label, rows in rows_by_value(found.label[order]).items()}
    within_cap = within_coco_cap(data)

    def mean_over_classes(matches: Matches, counted: Mask) -> float:
        per_class = []
        for label in np.flatnonzero(objects).tolist():
            rows = ranked.get(label, order[:0])
            hits = np.cumsum(matches.paired[rows[counted[rows]]], dtype=np.int64)
            per_class.append(_area_under_curve(hits, objects[label]))
        return float(np.mean(per_class))

    means, capped_means = [], []
    for iou in _IOUS.tolist():
        matches = match(data, iou, "greedy", ties_by_order=True)
        means.append(mean_over_classes(matches, ~matches.ignored))
        # The detections over the cap choose last, so without them the others pair alike.
        if not within_cap.all():
            capped_means.append(mean_over_classes(matches, ~matches.ignored & within_cap))
    ap = float(np.mean(means))
    notes = pycocotools_notes(data, ap, float(np.mean(capped_means or means)))
    return AveragePrecision(ap, means[0], means[5], notes)


def _area_under_curve(hits: Ints, objects: int) -> float:
    precision: Floats = hits / np.arange(1, len(hits) + 1)
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    return float(envelope[np.searchsorted(hits / objects, _RECALLS)].mean())


def _image_order(data: Dataset) -> Ints:
    ids = data.images.ids
    if all(isinstance(id, int) for id in ids):
        return np.argsort(np.argsort(np.array(ids, object)))
    return data.images.ranks
