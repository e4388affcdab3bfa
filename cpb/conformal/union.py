"""The union rule: how far detections must grow until together they cover an object.

At t, each side of detection d has moved outwards by `t * scale[d]`.
"""

import numpy as np

from cpb.conformal.union_search import Contacts, UnionSearch
from cpb.data.boxes import SLACK, widths
from cpb.support.arrays import Floats, Ints, Mask
from cpb.support.parallel import in_threads

_TOLERANCE_PX = 5e-4
_TOLERANCE_IN_WIDTHS = 1e-5  # for tiny objects, and coordinates that are shares of the picture
_DETECTIONS_PER_BLOCK = 1 << 15  # small enough to stay in the processor's cache


def covered(objects: Floats, object_group: Ints, boxes: Floats, box_group: Ints) -> Mask:
    """Whether each object lies inside the union of the boxes of its group."""
    growth = Growth(boxes, np.broadcast_to(1.0, boxes.shape), box_group)
    return growth.needed(objects, object_group, limit=SLACK) <= SLACK


class Growth:
    """Detections that grow with t, and the t at which those of a group cover an object."""

    def __init__(self, corners: Floats, scale: Floats, group: Ints) -> None:
        self._corners, self._scale, self._group = corners, scale, group

    def needed(
        self, objects: Floats, group: Ints, limit: float = np.inf, exact: bool = True
    ) -> Floats:
        """The smallest t >= 0 that covers each object; infinite if its group has no detection.

        A value above `limit` only says that the true one is too. Without `exact`, the result
        is the t that covers the object's four corners: a lower bound that is much quicker.
        """
        result = np.full(len(objects), np.inf)
        if not len(self._group) or not len(objects):
            return result
        tolerance = self._tolerance(objects) if exact else None

        def search_block(block: tuple[Ints, Ints]) -> None:
            found, true = block
            search = self._search_among(found)
            result[true] = search.find_t(objects.take(true, axis=0), group[true], limit, tolerance)

        in_threads(search_block, _cut_into_blocks(self._group, group))
        return result

    def find_contacts(self, objects: Floats, group: Ints, limit: float = np.inf) -> Contacts:
        """The detections that bear on how much of each object is covered, at any t to `limit`."""
        whole_at = np.full(len(objects), np.inf)
        if not len(self._group) or not len(objects):
            return Contacts(whole_at, np.arange(0), np.empty((0, 4)), np.empty((0, 4)))

        def search_block(block: tuple[Ints, Ints]) -> tuple[Ints, Floats, Floats]:
            found, true = block
            search = self._search_among(found)
            contacts = search.find_contacts(objects.take(true, axis=0), group[true], limit)
            whole_at[true] = contacts.whole_at
            return true[contacts.owner], contacts.passes_at, contacts.scale

        parts = in_threads(search_block, _cut_into_blocks(self._group, group))
        return Contacts(whole_at, *map(np.concatenate, zip(*parts)))

    def _search_among(self, rows: Ints) -> UnionSearch:
        corners, scale = self._corners.take(rows, axis=0), self._scale[rows]
        return UnionSearch(corners, scale, self._group[rows])

    def _tolerance(self, objects: Floats) -> float:
        """How much too high t may be."""
        pixels = min(_TOLERANCE_PX, _TOLERANCE_IN_WIDTHS * float(np.median(widths(objects))))
        return pixels / float(self._scale.max())


def _cut_into_blocks(detection_group: Ints, object_group: Ints) -> list[tuple[Ints, Ints]]:
    """The rows of the detections and of the objects, sorted by group, in blocks of whole groups."""
    first_groups = np.unique(np.sort(detection_group)[::_DETECTIONS_PER_BLOCK])

    def cut(group: Ints) -> list[Ints]:
        order = np.argsort(group)
        return np.split(order, np.searchsorted(group, first_groups[1:], sorter=order))

    return list(zip(cut(detection_group), cut(object_group)))
