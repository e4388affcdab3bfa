"""Which images are worth looking at."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from cpb.conformal.coverage import Coverage
from cpb.data.boxes import largest_side
from cpb.support.arrays import Floats, Ints

WORST_PAIR = "Worst pair"
_TYPICAL, _WORST = 6, 3


class Example(NamedTuple):
    kind: str
    image: int
    focus: Floats  # the corners of the part that it is shown for


def examples(coverage: Coverage, has_picture: Callable[[int], bool]) -> list[Example]:
    """Typical pairs, on photographs where there are any; the worst pairs; the worst images."""
    matches, data = coverage.matches, coverage.matches.data
    image, true = matches.found.image, matches.true.corners
    scores = largest_side(coverage.side_nonconformity)
    chosen: dict[int, Example] = {}

    def add_pairs(kind: str, order: Ints, count: int, wanted: Callable[[int], bool]) -> int:
        first = order[np.sort(np.unique(image[order], return_index=True)[1])]
        fresh = (row for row in first if image[row] not in chosen and wanted(int(image[row])))
        rows = list(islice(fresh, count))
        chosen.update({int(image[row]): Example(kind, int(image[row]), true[row]) for row in rows})
        return len(rows)

    add_pairs(WORST_PAIR, np.argsort(-scores), _WORST, lambda _: True)
    uncovered = np.bincount(data.objects.image[~coverage.objects], minlength=len(data.images))
    most = (at for at in np.lexsort((data.images.ranks, -uncovered)).tolist() if at not in chosen)
    for at in list(islice(most, _WORST)):
        if uncovered[at]:
            boxes = data.objects.corners[data.objects.image == at]
            chosen[at] = Example("Most uncovered", at, np.r_[boxes.min(0)[:2], boxes.max(0)[2:]])
    if len(scores):
        typical = np.argsort(np.abs(scores - np.median(scores)))
        lacking = _TYPICAL - add_pairs("Typical", typical, _TYPICAL, has_picture)
        add_pairs("Typical", typical, lacking, lambda _: True)
    return sorted(chosen.values(), key=lambda example: example.kind != "Typical")
