"""The cost of covering missed objects too: boxes per image, and how much of it they cover."""

import numpy as np
from msgspec import Struct

from cpb.data.images import Images
from cpb.support.arrays import Floats, Ints, Mask, batches, expand_ranges
from cpb.support.parallel import in_threads

LINES = 256
_GOLDEN_RATIO = 0.6180339887  # its multiples, less their whole parts, spread evenly over 0 to 1


class BoxCost(Struct):
    score_threshold: float
    boxes_per_image: float
    flagged_share: float | None  # None where image sizes are unknown


def box_cost(
    corners: Floats, image: Ints, images: Images, chosen: Mask, threshold: float
) -> BoxCost:
    """Means over the `chosen` images."""
    share = None
    if images.have_sizes:
        share = float(flagged_shares(corners, image, images.sizes, images.ranks)[chosen].mean())
    return BoxCost(threshold, len(corners) / int(chosen.sum()), share)


def flagged_shares(
    corners: Floats, image: Ints, sizes: Floats, ranks: Ints, lines: int = LINES
) -> Floats:
    """The share of each picture under the union of its boxes, measured along vertical lines.

    The lines are offset differently in each picture, so the mean over pictures has no bias.
    """
    x0, y0, x1, y1 = np.clip(corners / np.tile(sizes[image], 2), 0, 1).T
    order = np.argsort(2 * image + y0)  # by image, and then from the top down
    offset = (ranks[image] * _GOLDEN_RATIO + 0.5) % 1
    # The lines that cross each box.
    first = np.ceil(x0 * lines - offset).astype(np.int64)
    counts = np.ceil(x1 * lines - offset).astype(np.int64) - first
    ends = np.cumsum(np.bincount(image, minlength=len(sizes)))

    def measure_pictures(some: slice) -> Floats:
        rows = order[ends[some.start - 1] if some.start else 0 : ends[some.stop - 1]]
        box, line = expand_ranges(first[rows], counts[rows])
        # A stable sort keeps each line's boxes by image and from the top down.
        by_line = np.argsort(line.astype(np.uint16), kind="stable")
        box, line = rows[box[by_line]], line[by_line]
        picture = image[box] - some.start
        # Each line of each picture gets its own stretch of one axis, so one pass serves them all.
        base = 2.0 * (line * (some.stop - some.start) + picture)
        top, bottom = base + y0[box], base + y1[box]
        covered_down_to = np.concatenate([[0], np.maximum.accumulate(bottom)])[:-1]
        newly_covered = np.maximum(bottom - np.maximum(top, covered_down_to), 0)
        return np.bincount(picture, newly_covered, some.stop - some.start) / lines

    costs = np.bincount(image, counts, len(sizes)).astype(np.int64)
    return np.concatenate(in_threads(measure_pictures, batches(costs, 1 << 17)))
