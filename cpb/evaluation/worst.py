"""The pairs and images that conform least, which are often label errors."""

import numpy as np
from msgspec import Struct

from cpb.conformal.coverage import Coverage
from cpb.conformal.levels.level import Level
from cpb.data.boxes import SIDES, largest_side, residuals


class WorstPair(Struct):
    image: str
    class_name: str
    score: float
    nonconformity: float
    side: str
    sticks_out: float  # pixels beyond the judged box, on that side
    truth: list[float]
    detection: list[float]


class WorstImage(Struct):
    image: str
    nonconformity: float | None  # None if no margin can cover the image
    objects: int
    uncovered: int


class Worst(Struct):
    pairs: list[WorstPair]
    images: list[WorstImage]


def worst(coverage: Coverage, level: Level, count: int) -> Worst:
    matches, data = coverage.matches, coverage.matches.data
    found, true, sides = matches.found, matches.true.corners, coverage.side_nonconformity
    beyond = residuals(coverage.paired_boxes.outer, true)
    pairs = []
    for row in np.lexsort((data.images.ranks[found.image], -largest_side(sides)))[:count]:
        side = int(sides[row].argmax())
        pairs.append(
            WorstPair(
                data.images.title(found.image[row]),
                data.classes.names[found.label[row]],
                float(found.scores[row]),
                float(sides[row, side]),
                SIDES[side],
                float(beyond[row, side]),
                true[row].round(6).tolist(),
                found.corners[row].round(6).tolist(),
            )
        )
    rows, scores = coverage.images_with_objects, level.image_nonconformity(coverage)
    objects = data.objects_per_image()[rows]
    uncovered = np.rint(objects * (1 - coverage.measure("recall").values)).astype(int)
    images = [
        WorstImage(
            data.images.title(rows[at]),
            float(scores[at]) if np.isfinite(scores[at]) else None,
            int(objects[at]),
            int(uncovered[at]),
        )
        for at in np.lexsort((data.images.ranks[rows], -uncovered, -scores))[:count]
        if scores[at] > -np.inf
    ]
    return Worst(pairs, images)
