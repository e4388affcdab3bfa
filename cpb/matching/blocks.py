"""Cutting a data set into blocks of whole images, which are matched independently.

A block fits the processor's cache, needs little memory, and can go to any core.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cpb.data.dataset import Dataset
from cpb.support.arrays import Ints, batches, expand_ranges, run_starts, stable_order
from cpb.support.parallel import in_threads

_BOXES_PER_BLOCK = 1 << 16


class Block(NamedTuple):
    """Some images' boxes in their original order, and their rows in the whole data set."""

    data: Dataset
    detection_rows: Ints | slice
    object_rows: Ints | slice

    def detection_rows_at(self, places: Ints) -> Ints:
        """The rows in the whole data set of some of the block's detections."""
        return _rows_at(self.detection_rows, places)

    def object_rows_at(self, places: Ints) -> Ints:
        return _rows_at(self.object_rows, places)


def _rows_at(rows: Ints | slice, places: Ints) -> Ints:
    return places + int(rows.start) if isinstance(rows, slice) else rows[places]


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
    """Most files keep an image's boxes together, so it is runs of rows that are sorted."""

    def __init__(self, image: Ints, image_count: int) -> None:
        firsts = run_starts(image)
        order = stable_order(image[firsts])
        self._firsts, self._lengths = firsts[order], np.diff(firsts, append=len(image))[order]
        self._runs_before = np.searchsorted(image[self._firsts], np.arange(image_count + 1))
        self.starts = np.append(0, np.cumsum(self._lengths))[self._runs_before]

    def rows_of(self, images: slice) -> Ints | slice:
        """A slice where that will do, since it needs no copy."""
        runs = slice(self._runs_before[images.start], self._runs_before[images.stop])
        firsts, lengths = self._firsts[runs], self._lengths[runs]
        if len(firsts) and (firsts[:-1] + lengths[:-1] == firsts[1:]).all():
            return slice(int(firsts[0]), int(firsts[-1] + lengths[-1]))
        return expand_ranges(firsts, lengths)[1]
