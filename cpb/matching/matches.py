"""The outcome of matching."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from cpb.data.boxes import Boxes, clip_to_image, is_empty
from cpb.data.dataset import Dataset
from cpb.matching.blocks import Block, for_each_block
from cpb.matching.candidates import Candidates
from cpb.settings.matching import Matcher
from cpb.support.arrays import Ints, Mask, mask_of_rows
from cpb.support.results import Result


class Counts(Result):
    pairs: int
    missed: int
    spurious: int
    ignored: int


class Confusion(Struct):
    true: str
    detected_as: str
    count: int


class MatchResult(Counts):
    confusions: list[Confusion]  # of missed objects that are found under another class
    classes: dict[str, Counts]
    images: int
    settings: dict[str, Any]
    left_out: dict[str, int]


@dataclass(frozen=True)
class Matches:
    data: Dataset
    partner: Ints  # for each detection, the index of its object, or -1
    ignored: Mask  # unpaired detections that do not count as false, such as those in a crowd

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

    @cached_property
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

    def confusions(self, iou: float) -> list[Confusion]:
        """How often an object of one class has a box of another, commonest first.

        That box is its partner, or else a false detection that lies on it while it is missed.
        """
        names = self.data.classes.names
        if len(names) < 2:
            return []
        rest = self.among_unpaired(iou, any_class=True)
        true, found = (np.concatenate(c) for c in zip(self._confused(), rest._confused()))
        cells, counts = np.unique(true * len(names) + found, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return [
            Confusion(names[cell // len(names)], names[cell % len(names)], count)
            for cell, count in zip(cells[order].tolist(), counts[order].tolist())
        ]

    def among_unpaired(self, iou: float, any_class: bool) -> "Matches":
        """A second, greedy matching of only the missed objects and the false detections."""
        data, missed, spurious = self.data, self.missed, self.spurious
        partner = np.full(len(data.detections), -1)

        def match_block(block: Block) -> None:
            found = np.flatnonzero(spurious[block.detection_rows])
            true = np.flatnonzero(missed[block.object_rows])
            part = block.data
            part = replace(part, objects=part.objects[true], detections=part.detections[found])
            part = replace(_as_one_class(part) if any_class else part, regions=part.regions[:0])
            chosen, _ = Candidates(part, iou, "greedy", ties_by_order=False).match(iou)
            paired = np.flatnonzero(chosen >= 0)
            rows = block.detection_rows_at(found[paired])
            partner[rows] = block.object_rows_at(true[chosen[paired]])

        for_each_block(data, match_block)
        return Matches(data, partner, np.zeros(len(partner), bool))

    def _confused(self) -> tuple[Ints, Ints]:
        """The true and the detected labels of the pairs in which those differ."""
        rows = np.flatnonzero(self.paired)
        true, found = self.data.objects.label[self.partner[rows]], self.data.detections.label[rows]
        return true[true != found], found[true != found]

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
    """
    partner, ignored = (
        np.empty(len(data.detections), np.int64),
        np.empty(len(data.detections), bool),
    )

    def match_block(block: Block) -> None:
        candidates = Candidates(block.data, iou, matcher, ties_by_order)
        chosen, ignored[block.detection_rows] = candidates.match(iou)
        paired = np.flatnonzero(chosen >= 0)
        chosen[paired] = block.object_rows_at(chosen[paired])
        partner[block.detection_rows] = chosen

    for_each_block(data, match_block)
    return Matches(data, partner, ignored)


def match_any_class(data: Dataset, iou: float, matcher: Matcher) -> Matches:
    """Like `match`, as if there were only one class."""
    return replace(match(_as_one_class(data), iou, matcher), data=data)


def _as_one_class(data: Dataset) -> Dataset:
    objects, regions, detections = (
        replace(boxes, label=np.zeros_like(boxes.label))
        for boxes in (data.objects, data.regions, data.detections)
    )
    return replace(data, objects=objects, regions=regions, detections=detections)
