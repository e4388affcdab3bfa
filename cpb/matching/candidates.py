"""The overlaps of a data set, found and ranked once, for matching at one or more IoU thresholds."""

import numpy as np

from cpb.data.boxes import Boxes, box_hashes
from cpb.data.dataset import Dataset
from cpb.matching import assignment
from cpb.matching.ordering import SortKey, order_by
from cpb.matching.overlaps import Edges, candidate_pairs, reaches, shares_in_regions
from cpb.settings.matching import Matcher
from cpb.support.arrays import Floats, Hashes, Ints, Mask


class Candidates:
    """Every detection and object that overlap by `least_iou` or more.

    Ignored objects compete for detections on equal terms with the others, as in the VOC devkit and
    TrackEval. Each excuses only the one detection that it pairs with, as in TrackEval.
    """

    def __init__(
        self, data: Dataset, least_iou: float, matcher: Matcher, ties_by_order: bool
    ) -> None:
        ignored_objects, regions = split_regions(data.regions)
        found, true = data.detections, data.objects
        if len(ignored_objects):
            true = Boxes.joined([true, ignored_objects])
        self._found, self._true, self._counted_objects = found, true, len(data.objects)
        self._matcher = matcher

        group, classes = data.groups(found), max(len(data.classes.names), 1)
        edges = candidate_pairs(
            found.corners, group, true.corners, data.groups(true), least_iou, classes
        )
        alone = assignment.uncontested(edges)
        self._uncontested = edges.take(np.flatnonzero(alone))
        self._contested = self._sort_best_first(edges.take(np.flatnonzero(~alone)), ties_by_order)
        self._in_region, self._share_in_region = shares_in_regions(
            found.corners, group, regions.corners, data.groups(regions), least_iou
        )

    def match(self, iou: float) -> tuple[Ints, Mask]:
        """Each detection's object or -1, and whether it is ignored, at `least_iou` or above."""
        assign = assignment.greedy if self._matcher == "greedy" else assignment.hungarian
        partner = np.full(len(self._found), -1)
        for pairs in (self._uncontested.at_least(iou), assign(self._contested.at_least(iou))):
            partner[pairs.detection] = pairs.truth

        ignored = partner >= self._counted_objects
        partner[ignored] = -1
        ignored[self._in_region[reaches(self._share_in_region, iou)]] = True
        if self._found.unverifiable is not None:
            ignored |= self._found.unverifiable
        return partner, ignored & (partner < 0)

    def _sort_best_first(self, edges: Edges, ties_by_order: bool) -> Edges:
        """Hashes of the boxes break the last ties, so that the order of records plays no part."""

        def higher_score(rows: Ints) -> Floats:
            return -self._found.scores[edges.detection[rows]]

        def higher_iou(rows: Ints) -> Floats:
            return -edges.iou[rows].round(10)

        def counted_before_ignored(rows: Ints) -> Mask:
            return edges.truth[rows] >= self._counted_objects

        def detection_hash(rows: Ints) -> Hashes:
            return box_hashes(self._found.corners.take(edges.detection[rows], axis=0))

        def object_hash(rows: Ints) -> Hashes:
            return box_hashes(self._true.corners.take(edges.truth[rows], axis=0))

        def pair_hash(rows: Ints) -> Hashes:
            return object_hash(rows) + 3 * detection_hash(rows)

        def earlier_detection(rows: Ints) -> Ints:
            return edges.detection[rows]

        def later_object(rows: Ints) -> Ints:
            return -edges.truth[rows]

        keys: list[SortKey]
        if ties_by_order:
            keys = [higher_score, earlier_detection, higher_iou, counted_before_ignored]
        elif self._matcher == "greedy":
            keys = [higher_score, detection_hash, higher_iou, counted_before_ignored, object_hash]
        else:
            keys = [higher_iou, higher_score, counted_before_ignored, pair_hash]
        return edges.take(order_by(len(edges.iou), *keys, later_object, earlier_detection))


def split_regions(regions: Boxes) -> tuple[Boxes, Boxes]:
    """The ignored objects, and the regions that excuse any number of detections."""
    if regions.is_single_object is None:
        return regions[:0], regions
    is_object = regions.is_single_object == 1
    return regions[is_object], regions[~is_object]
