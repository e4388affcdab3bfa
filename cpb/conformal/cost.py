"""What a guarantee that counts misses costs: boxes an image, and the picture that they flag."""

import numpy as np
from msgspec import Struct

from cpb.data.images import Images
from cpb.support.arrays import Floats, Ints, Mask, batches, expand_ranges
from cpb.support.parallel import in_threads

LINES = 256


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
    order = np.argsort(2 * image + y0)
    offset = (ranks[image] * 0.6180339887 + 0.5) % 1
    first = np.ceil(x0 * lines - offset).astype(np.int64)
    counts = np.ceil(x1 * lines - offset).astype(np.int64) - first
    ends = np.cumsum(np.bincount(image, minlength=len(sizes)))

    def measure(some: slice) -> Floats:
        rows = order[ends[some.start - 1] if some.start else 0 : ends[some.stop - 1]]
        box, line = expand_ranges(first[rows], counts[rows])
        # A stable sort keeps each line's boxes by image and from the top down.
        by_line = np.argsort(line.astype(np.uint16), kind="stable")
        box, line = rows[box[by_line]], line[by_line]
        picture = image[box] - some.start
        base = 2.0 * (line * (some.stop - some.start) + picture)
        top, bottom = base + y0[box], base + y1[box]
        reached = np.concatenate([[0], np.maximum.accumulate(bottom)])[:-1]
        fresh = np.maximum(bottom - np.maximum(top, reached), 0)
        return np.bincount(picture, fresh, some.stop - some.start) / lines

    costs = np.bincount(image, counts, len(sizes)).astype(np.int64)
    return np.concatenate(in_threads(measure, batches(costs, 1 << 17)))
