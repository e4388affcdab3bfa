"""The outcome of matching."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cpb.data.boxes import Boxes, box_hashes, clip_to_image, is_empty
from cpb.data.dataset import Dataset
from cpb.matching import assignment
from cpb.matching.overlaps import Edges, candidate_pairs, in_regions
from cpb.settings.matching import Matcher
from cpb.support.arrays import Ints, Mask, mask_of_rows
from cpb.support.results import Result


class Counts(Result):
    pairs: int
    missed: int
    spurious: int
    ignored: int


class MatchResult(Counts):
    classes: dict[str, Counts]
    images: int
    settings: dict[str, Any]
    left_out: dict[str, int]


@dataclass(frozen=True)
class Matches:
    data: Dataset
    partner: Ints  # for each detection, the index of its object, or -1
    ignored: Mask  # unpaired detections that do not count as false

    @cached_property
    def paired(self) -> Mask:
        return self.partner >= 0

    @cached_property
    def found(self) -> Boxes:
        """The detection of each pair."""
        return self.data.detections[self.paired]

    @cached_property
    def true(self) -> Boxes:
        """The object of each pair."""
        return self.data.objects[self.partner[self.paired]]

    @property
    def missed(self) -> Mask:
        return ~mask_of_rows(self.partner[self.paired], len(self.data.objects))

    @property
    def spurious(self) -> Mask:
        return ~self.paired & ~self.ignored

    def counts_by_class(self) -> dict[str, Counts]:
        names, label = self.data.classes.names, self.data.detections.label
        labels = (
            *(label[self.paired], self.data.objects.label[self.missed]),
            *(label[self.spurious], label[self.ignored]),
        )
        columns = [np.bincount(some, minlength=len(names)).tolist() for some in labels]
        return {name: Counts(*row) for name, *row in zip(names, *columns) if any(row)}

    def counts(self) -> Counts:
        pairs = int(self.paired.sum())
        missed = len(self.data.objects) - pairs
        return Counts(pairs, missed, int(self.spurious.sum()), int(self.ignored.sum()))

    def clipped(self) -> "Matches":
        """The same pairs, with only the part of each object that is inside its image."""
        data, kept = clip_objects(self.data)
        renumbered = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        partner = renumbered[self.partner]
        return Matches(data, partner, self.ignored | (self.paired & (partner < 0)))


def clip_objects(data: Dataset) -> tuple[Dataset, Mask]:
    """Cut each object at its image's border. Also says which objects have anything left."""
    data.images.require_sizes("--clip")
    corners = clip_to_image(data.objects.corners, data.images.sizes[data.objects.image])
    kept = ~is_empty(corners)
    left_out = data.left_out.copy()
    left_out["objects_outside_image"] += int((~kept).sum())
    objects = replace(data.objects, corners=corners)[kept]
    return replace(data, objects=objects, left_out=+left_out), kept


def match(data: Dataset, iou: float, matcher: Matcher, ties_by_order: bool = False) -> Matches:
    """Pair the detections of `data` with its objects.

    The result does not depend on the order of records, unless `ties_by_order` asks for COCO's
    way with equal scores.

    Ignored objects compete for detections on equal terms with the others, as in the VOC devkit and
    TrackEval. Each excuses the one detection that it pairs with, as in TrackEval.
    """
    ignored_objects, regions = split_regions(data.regions)
    found, true = data.detections, data.objects
    if len(ignored_objects):
        true = Boxes.joined([true, ignored_objects])
    group, classes = data.groups(found), max(len(data.classes.names), 1)
    edges = candidate_pairs(found.corners, group, true.corners, data.groups(true), iou, classes)
    alone = assignment.uncontested(edges)
    contested = edges.take(np.flatnonzero(~alone))
    is_ignored = contested.truth >= len(data.objects)
    order = _best_first(contested, found, true, is_ignored, matcher, ties_by_order)
    contested = contested.take(order)
    solve = assignment.greedy if matcher == "greedy" else assignment.hungarian
    partner = np.full(len(found), -1)
    for pairs in (edges.take(np.flatnonzero(alone)), solve(contested)):
        partner[pairs.detection] = pairs.truth

    ignored = partner >= len(data.objects)
    partner[ignored] = -1
    if found.unverifiable is not None:
        ignored |= found.unverifiable & (partner < 0)
    if len(regions):
        free = np.flatnonzero(partner < 0)
        boxes = found.corners.take(free, axis=0)
        inside = in_regions(boxes, group[free], regions.corners, data.groups(regions), iou)
        ignored[free[inside]] = True
    return Matches(data, partner, ignored)


def split_regions(regions: Boxes) -> tuple[Boxes, Boxes]:
    """The ignored objects, and the regions that excuse any number of detections."""
    if regions.is_single_object is None:
        return regions[:0], regions
    is_object = regions.is_single_object == 1
    return regions[is_object], regions[~is_object]


def _best_first(
    edges: Edges, found: Boxes, true: Boxes, is_ignored: Mask, matcher: Matcher, ties_by_order: bool
) -> Ints:
    score, iou = -found.scores[edges.detection], -edges.iou.round(10)
    if ties_by_order:
        return np.lexsort((-edges.truth, is_ignored, iou, edges.detection, score))
    detection = box_hashes(found.corners.take(edges.detection, axis=0))
    truth = box_hashes(true.corners.take(edges.truth, axis=0))
    if matcher == "greedy":
        return np.lexsort((truth, is_ignored, iou, detection, score))
    return np.lexsort((truth + 3 * detection, is_ignored, score, iou))
