"""Which images are worth looking at."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from cpb.conformal.coverage import Coverage
from cpb.data.boxes import largest_side
from cpb.data.units import Units
from cpb.support.arrays import Floats, Ints, rank_in_group

WORST_PAIR = "Worst box"
_TYPICAL, _WORST = 6, 3
_EXAMPLES_OF_ONE_VIDEO = 12  # at most, evenly spread
_LEAST_FRAMES_APART = 10


class Example(NamedTuple):
    kind: str
    image: int
    focus: Floats  # the corners of the part that it is shown for


def choose_examples(
    coverage: Coverage, units: Units, has_picture: Callable[[int], bool]
) -> list[Example]:
    """Typical boxes, on photographs where there are any; the worst boxes; the worst images.

    No two are of one scene, or near each other in a video.
    """
    matches, data = coverage.matches, coverage.matches.data
    image, true = matches.found.image, matches.true.corners
    scores, are_near = largest_side(coverage.side_nonconformity), _nearness(units)
    chosen: list[Example] = []

    def add(candidates: Iterable[Example], count: int) -> int:
        before = len(chosen)
        for one in candidates:
            if len(chosen) - before == count:
                break
            if not any(are_near(one.image, other.image) for other in chosen):
                chosen.append(one)
        return len(chosen) - before

    def of_pairs(kind: str, order: Ints) -> Iterable[Example]:
        first_of_each_image = order[np.sort(np.unique(image[order], return_index=True)[1])]
        return (Example(kind, int(image[row]), true[row]) for row in first_of_each_image)

    def most_uncovered() -> Iterable[Example]:
        uncovered = np.bincount(data.objects.image[~coverage.objects], minlength=len(data.images))
        for at in np.lexsort((data.images.ranks, -uncovered))[: np.count_nonzero(uncovered)]:
            boxes = data.objects.corners[data.objects.image == at]
            yield Example("Most uncovered", int(at), np.r_[boxes.min(0)[:2], boxes.max(0)[2:]])

    add(of_pairs(WORST_PAIR, np.argsort(-scores)), _WORST)
    add(most_uncovered(), _WORST)
    if len(scores):
        typical = np.argsort(np.abs(scores - np.median(scores)))
        pictured = (one for one in of_pairs("Typical", typical) if has_picture(one.image))
        add(of_pairs("Typical", typical), _TYPICAL - add(pictured, _TYPICAL))
    return sorted(chosen, key=lambda example: example.kind != "Typical")


def _nearness(units: Units) -> Callable[[int, int], bool]:
    unit, names = units.of_image, units.images.names
    if units.are_small:
        return lambda first, second: bool(unit[first] == unit[second])
    in_order = sorted(range(len(names)), key=lambda at: (len(names[at]), names[at]))
    frame = rank_in_group(unit, np.array(in_order))
    gap = np.maximum(np.bincount(unit) // (2 * _EXAMPLES_OF_ONE_VIDEO), _LEAST_FRAMES_APART)

    def are_near(first: int, second: int) -> bool:
        is_close = abs(frame[first] - frame[second]) < gap[unit[first]]
        return bool(unit[first] == unit[second] and is_close)

    return are_near
