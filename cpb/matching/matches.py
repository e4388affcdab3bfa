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

    def confusions(self, iou: float) -> list[Confusion]:
        """How often an object of one class has a box of another, commonest first.

        That box is its partner, or else a false detection that lies on it while it is missed.
        """
        names = self.data.classes.names
        if len(names) < 2:
            return []
        rest = match_any_class(self.unpaired(), iou, "greedy")
        true = np.concatenate([self.true.label, rest.true.label])
        found = np.concatenate([self.found.label, rest.found.label])
        cells, counts = np.unique((true * len(names) + found)[true != found], return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return [
            Confusion(names[cell // len(names)], names[cell % len(names)], count)
            for cell, count in zip(cells[order].tolist(), counts[order].tolist())
        ]

    def unpaired(self) -> Dataset:
        """The missed objects and the false detections."""
        data = self.data
        missed, false = data.objects[self.missed], data.detections[self.spurious]
        return replace(data, objects=missed, regions=data.regions[:0], detections=false)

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
    object_rows = np.arange(len(data.objects))

    def match_block(block: Block) -> None:
        candidates = Candidates(block.data, iou, matcher, ties_by_order)
        partner_in_block, ignored[block.detection_rows] = candidates.match(iou)
        # The appended -1 is what a detection without a partner picks.
        partner[block.detection_rows] = np.append(object_rows[block.object_rows], -1)[
            partner_in_block
        ]

    for_each_block(data, match_block)
    return Matches(data, partner, ignored)


def match_any_class(data: Dataset, iou: float, matcher: Matcher) -> Matches:
    """Like `match`, as if there were only one class."""
    objects, regions, detections = (
        replace(boxes, label=np.zeros_like(boxes.label))
        for boxes in (data.objects, data.regions, data.detections)
    )
    classless = replace(data, objects=objects, regions=regions, detections=detections)
    return replace(match(classless, iou, matcher), data=data)
