"""The pairs and images that conform least, which are often label errors."""

import numpy as np
from msgspec import Struct

from cpb.boxes import SIDES, Floats, largest_side, residuals
from cpb.conformal.image_scores import ImagesWithObjects, needed_per_object
from cpb.conformal.margins import Margins
from cpb.conformal.shapes import Multiplicative
from cpb.evaluation.judgement import Judgement
from cpb.units import Units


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


def side_nonconformity(judgement: Judgement, margins: Margins | None) -> Floats:
    """How far each side's score is above its quantile. Raw boxes are judged by their size."""
    found, true = judgement.matches.found, judgement.matches.true.corners
    if margins is None:
        return Multiplicative().scores(found, true)
    return margins.rule.shape.scores(found, true) - margins.rule.outer_t(found)


def image_nonconformity(judgement: Judgement, margins: Margins | None) -> Floats:
    """For each image with objects: its score above the quantile, or else its pairs' mean."""
    data, rows = judgement.matches.data, judgement.images_with_objects
    if margins is not None and margins.settings.counts_misses:
        images = ImagesWithObjects(data, Units.of(data.images, "image"))
        scores = images.scores(needed_per_object(data, margins.rule.shape), judgement.beta)
        return scores - margins.rule.groups[0].t.outer[0]
    image, count = judgement.matches.found.image, len(data.images)
    totals = np.bincount(image, largest_side(side_nonconformity(judgement, margins)), count)[rows]
    pairs = np.bincount(image, minlength=count)[rows]
    return np.where(pairs > 0, totals / np.maximum(pairs, 1), -np.inf)


def worst(judgement: Judgement, margins: Margins | None, count: int) -> Worst:
    matches, data = judgement.matches, judgement.matches.data
    found, true = matches.found, matches.true.corners
    sides = side_nonconformity(judgement, margins)
    beyond = residuals(judgement.paired_boxes.outer, true)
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
    rows, scores = judgement.images_with_objects, image_nonconformity(judgement, margins)
    objects = data.objects_per_image()[rows]
    uncovered = np.rint(objects * (1 - judgement.images["recall"])).astype(int)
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
