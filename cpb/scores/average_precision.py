"""COCO's AP, on cpb's own greedy matching and with no cap on detections."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cpb.data.dataset import Dataset
from cpb.matching.blocks import Block, for_each_block
from cpb.matching.candidates import Candidates
from cpb.matching.ordering import dense_ranks
from cpb.scores.comparability import pycocotools_notes, within_coco_cap
from cpb.support.arrays import Floats, Ints, batches, stable_order
from cpb.support.parallel import in_threads

_IOUS: list[float] = np.linspace(0.5, 0.95, 10).tolist()
_RECALLS = np.linspace(0, 1, 101)
_DETECTIONS_PER_BATCH = 1 << 17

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
    means, capped_means = _mean_precisions(data, _match_at_each_iou(data))
    ap = float(means.mean())
    notes = pycocotools_notes(data, ap, float(capped_means.mean()))
    return AveragePrecision(ap, float(means[0]), float(means[5]), notes)


def _match_at_each_iou(data: Dataset) -> OutcomeCodes:
    """A row for each detection, and a column for each IoU threshold."""
    outcomes = np.empty((len(data.detections), len(_IOUS)), np.int8)

    def match_block(block: Block) -> None:
        candidates = Candidates(block.data, _IOUS[0], "greedy", ties_by_order=True)
        matches = map(candidates.match, _IOUS)
        codes = [(partner >= 0) + np.int8(_IGNORED) * ignored for partner, ignored in matches]
        outcomes[block.detection_rows] = np.transpose(codes)

    for_each_block(data, match_block)
    return outcomes


def _mean_precisions(data: Dataset, outcomes: OutcomeCodes) -> Floats:
    """For each IoU threshold, the mean over the classes that have objects.

    The first row is of all detections, and the second of those within COCO's cap.
    """
    found, classes = data.detections, len(data.classes.names)
    objects = np.bincount(data.objects.label, minlength=classes)
    detections = np.bincount(found.label, minlength=classes)
    by_class, starts = stable_order(found.label), np.append(0, np.cumsum(detections))
    image_ranks, is_over_cap = _rank_images(data), ~within_coco_cap(data)

    def of_batch(some: slice) -> Floats:
        rows = by_class[starts[some.start] : starts[some.stop]]
        # Equal scores go by image and then by their order in the file, as in pycocotools.
        rows = rows[stable_order(image_ranks[found.image[rows]])]
        rows = rows[stable_order(dense_ranks(-found.scores[rows]))]
        if some.stop - some.start > 1:
            rows = rows[stable_order(found.label[rows])]
        curves = _PrecisionRecallCurves(detections[some], objects[some])
        ranked = np.ascontiguousarray(outcomes.take(rows, axis=0).T)
        of_all = capped = np.column_stack([*map(curves.mean_precision, ranked)])
        if (over_cap := is_over_cap[rows]).any():
            # The detections over the cap choose last, so without them the others pair alike.
            ranked[:, over_cap] = _IGNORED
            capped = np.column_stack([*map(curves.mean_precision, ranked)])
        return np.stack([of_all, capped], axis=1)

    of_classes = np.concatenate(in_threads(of_batch, batches(detections, _DETECTIONS_PER_BATCH)))
    means: Floats = of_classes[objects > 0].mean(axis=0)
    return means


class _PrecisionRecallCurves:
    """The curves of several classes at once, given how many detections and objects each has."""

    def __init__(self, detections: Ints, objects: Ints) -> None:
        self._class_bounds = np.append(0, np.cumsum(detections))
        # For each class and recall, the first true positive that reaches it, counting from 0.
        self._first_to_reach = np.array(
            [np.searchsorted(np.arange(1, n + 1) / max(n, 1), _RECALLS) for n in objects.tolist()]
        )

    def mean_precision(self, ranked: OutcomeCodes) -> Floats:
        """For each class: the mean, over recalls, of the best precision at that recall or above.

        `ranked` is by class, best first. Precision peaks at true positives, so it is computed
        only there.
        """
        places, ignored = np.flatnonzero(ranked == _RIGHT), np.flatnonzero(ranked == _IGNORED)
        places -= np.searchsorted(ignored, places)
        bounds = self._class_bounds - np.searchsorted(ignored, self._class_bounds)
        hit_bounds = np.searchsorted(places, bounds)
        hits = np.diff(hit_bounds)
        hits_so_far = np.arange(1, len(places) + 1) - np.repeat(hit_bounds[:-1], hits)
        precision = hits_so_far / (places + 1 - np.repeat(bounds[:-1], hits))

        # The best precision from each recall up to the next, and then from each recall on.
        starts = hit_bounds[:-1, None] + np.minimum(self._first_to_reach, hits[:, None])
        best = np.maximum.reduceat(np.append(precision, 0), starts.ravel()).reshape(starts.shape)
        best[self._first_to_reach >= hits[:, None]] = 0
        means: Floats = np.maximum.accumulate(best[:, ::-1], axis=1).mean(axis=1)
        return means


def _rank_images(data: Dataset) -> Ints:
    ids = data.images.ids
    if all(isinstance(id, int) for id in ids):
        return np.argsort(np.argsort(np.array(ids, object)))
    return data.images.ranks
