"""COCO's AP, on cpb's own greedy matching and with no cap on detections."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cpb.data.dataset import Dataset
from cpb.matching.blocks import Block, for_each_block
from cpb.matching.candidates import Candidates
from cpb.matching.ordering import dense_ranks, stable_order
from cpb.scores.comparability import pycocotools_notes, within_coco_cap
from cpb.support.arrays import Ints
from cpb.support.parallel import in_threads

_IOUS: list[float] = np.linspace(0.5, 0.95, 10).tolist()
_RECALLS = np.linspace(0, 1, 101)

# For each detection, one of the three codes below.
OutcomeCodes = NDArray[np.int8]
_FALSE, _RIGHT, _IGNORED = 0, 1, 2


class AveragePrecision(Struct, omit_defaults=True):
    ap: float
    ap50: float
    ap75: float
    notes: list[str] = []  # why pycocotools may give another figure


def average_precision(data: Dataset) -> AveragePrecision | str:
    """AP, or the reason why there is none."""
    if not len(data.objects):
        return "the truth has no objects"
    outcomes, curves = _match_at_each_iou(data), _PrecisionRecallCurves(data)
    means = capped_means = in_threads(curves.mean_precision, list(outcomes))
    within_cap = within_coco_cap(data)
    if not within_cap.all():
        # The detections over the cap choose last, so without them the others pair alike.
        outcomes[:, ~within_cap] = _IGNORED
        capped_means = in_threads(curves.mean_precision, list(outcomes))
    ap = float(np.mean(means))
    notes = pycocotools_notes(data, ap, float(np.mean(capped_means)))
    return AveragePrecision(ap, means[0], means[5], notes)


def _match_at_each_iou(data: Dataset) -> OutcomeCodes:
    """A row for each IoU threshold, and a column for each detection."""
    outcomes = np.empty((len(_IOUS), len(data.detections)), np.int8)

    def match_block(block: Block) -> None:
        candidates = Candidates(block.data, _IOUS[0], "greedy", ties_by_order=True)
        for row, iou in zip(outcomes, _IOUS):
            partner, ignored = candidates.match(iou)
            row[block.detection_rows] = (partner >= 0) + np.int8(_IGNORED) * ignored

    for_each_block(data, match_block)
    return outcomes


class _PrecisionRecallCurves:
    """The curves of all classes at once, from one list of the detections: by class, best first."""

    def __init__(self, data: Dataset) -> None:
        found, classes = data.detections, len(data.classes.names)
        # Equal scores go by image and then by their order in the file, as in pycocotools.
        order = stable_order(_rank_images(data)[found.image])
        for key in (dense_ranks(-found.scores), found.label):
            order = order[stable_order(key[order])]
        self._order = order
        self._class_bounds = np.append(0, np.cumsum(np.bincount(found.label, minlength=classes)))
        objects = np.bincount(data.objects.label, minlength=classes)
        self._has_objects = objects > 0
        # For each class and recall, the first true positive that reaches it, counting from 0.
        self._first_to_reach = np.array(
            [np.searchsorted(np.arange(1, n + 1) / max(n, 1), _RECALLS) for n in objects.tolist()]
        )

    def mean_precision(self, outcomes: OutcomeCodes) -> float:
        """The mean, over classes and recalls, of the best precision at that recall or a higher one.

        Precision peaks at true positives, so it is computed only there.
        """
        ranked = outcomes[self._order]
        is_ignored = ranked == _IGNORED
        bounds = self._class_bounds - np.searchsorted(
            np.flatnonzero(is_ignored), self._class_bounds
        )
        places = np.flatnonzero(ranked[~is_ignored] == _RIGHT)
        hit_bounds = np.searchsorted(places, bounds)
        hits = np.diff(hit_bounds)
        hits_so_far = np.arange(1, len(places) + 1) - np.repeat(hit_bounds[:-1], hits)
        precision = hits_so_far / (places + 1 - np.repeat(bounds[:-1], hits))

        # The best precision from each recall up to the next, and then from each recall on.
        starts = hit_bounds[:-1, None] + np.minimum(self._first_to_reach, hits[:, None])
        best = np.maximum.reduceat(np.append(precision, 0), starts.ravel()).reshape(starts.shape)
        best[self._first_to_reach >= hits[:, None]] = 0
        envelope = np.maximum.accumulate(best[:, ::-1], axis=1)[:, ::-1]
        return float(envelope[self._has_objects].mean(axis=1).mean())


def _rank_images(data: Dataset) -> Ints:
    ids = data.images.ids
    if all(isinstance(id, int) for id in ids):
        return np.argsort(np.argsort(np.array(ids, object)))
    return data.images.ranks
