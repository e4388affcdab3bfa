"""Cutting a data set into blocks of whole images, which are matched independently.

A block fits the processor's cache, needs little memory, and can go to any core.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cpb.data.dataset import Dataset
from cpb.matching.ordering import stable_order
from cpb.support.arrays import Ints, batches
from cpb.support.parallel import in_threads

_BOXES_PER_BLOCK = 1 << 16


class Block(NamedTuple):
    """Some images' boxes in their original order, and their rows in the whole data set."""

    data: Dataset
    detection_rows: Ints | slice
    object_rows: Ints | slice


def for_each_block(data: Dataset, work: Callable[[Block], None]) -> None:
    tables = [
        _RowsByImage(boxes.image, len(data.images))
        for boxes in (data.detections, data.objects, data.regions)
    ]

    def cut_and_work(images: slice) -> None:
        found, true, ignored = (table.rows_of(images) for table in tables)
        part = replace(
            data,
            detections=data.detections[found],
            objects=data.objects[true],
            regions=data.regions[ignored],
        )
        work(Block(part, found, true))

    boxes_per_image = np.diff(tables[0].starts + tables[1].starts)
    in_threads(cut_and_work, batches(boxes_per_image, _BOXES_PER_BLOCK))


class _RowsByImage:
    def __init__(self, image: Ints, image_count: int) -> None:
        # Most files list their boxes image by image, and then a block is a slice and not a copy.
        self._order = None if (image[:-1] <= image[1:]).all() else stable_order(image)
        in_order = image if self._order is None else image[self._order]
        self.starts = np.searchsorted(in_order, np.arange(image_count + 1))

    def rows_of(self, images: slice) -> Ints | slice:
        rows = slice(int(self.starts[images.start]), int(self.starts[images.stop]))
        return rows if self._order is None else self._order[rows]
