"""Levels `image` and `recall`: one margin from whole images, missed objects included."""

import math

import numpy as np
from msgspec.structs import replace

from cpb.boxes import Mask
from cpb.conformal import search
from cpb.conformal.calibration import Calibration, require_support, risks
from cpb.conformal.image_scores import ImagesWithObjects, needed_at_best, needed_per_object
from cpb.conformal.quantile import Sample, least_that_works
from cpb.conformal.rule import AnyShape, Group, Quantiles, Rule
from cpb.conformal.shapes import fixed_shape
from cpb.dataset import Dataset
from cpb.errors import UnsupportedError
from cpb.settings import Settings
from cpb.units import Units

_FIT_SHARE = 1 / 3
# The search gains nothing from more than all three of these.
_AMPLE_OBJECTS, _AMPLE_IMAGES, _AMPLE_UNITS = 5000, 400, 30
_LEAST_FIT_IMAGES = 40


def calibrate_images(data: Dataset, units: Units, settings: Settings) -> Calibration:
    """`data` holds every detection that may take part."""
    whole = ImagesWithObjects(data, units)
    require_support(whole.sample, "image", units, settings)
    shape: AnyShape = fixed_shape(settings.method)
    threshold = search.lowest_threshold(data, settings)
    held_out, images = data, whole
    fitting = _fitting_images(data, whole, units, settings)
    if fitting is not None:
        held_out = data.on_images(~fitting)
        images = ImagesWithObjects(held_out, units)
        fitted = data.on_images(fitting)
        threshold, shape = search.cheapest(fitted, threshold, units, images.sample, settings)

    needed = needed_per_object(held_out.above(threshold), shape)
    ranking = images.ranking(needed, settings)

    def at_alpha(alpha: float) -> list[Quantiles] | None:
        t = ranking.threshold(*risks(alpha, settings.delta, 1))
        return [Quantiles((t, t, t, t))] if math.isfinite(t) else None

    quantiles = at_alpha(settings.alpha)
    if quantiles is None:
        share = images.hopeless_share(needed, settings)
        raise _infinite_margin(share, threshold, [data, held_out], units, settings)
    sample = images.sample
    rule = Rule(shape, [Group("all", [], quantiles[0], sample.n, sample.effective_units)])
    return Calibration(rule, [sample], whole.sample.n - sample.n, threshold, at_alpha)


def _fitting_images(
    data: Dataset, whole: ImagesWithObjects, units: Units, settings: Settings
) -> Mask | None:
    """The images that choose the threshold and the shape, or None. This looks at counts only."""
    if settings.score_threshold is not None and settings.method != "adaptive":
        return None
    ample = (_AMPLE_OBJECTS / len(whole.of_object), _AMPLE_IMAGES / whole.sample.n)
    share = min(_FIT_SHARE, max(*ample, _AMPLE_UNITS / whole.sample.effective_units))
    # Images without objects are drawn too: the boxes on them are part of the cost.
    among = np.concatenate([whole.images, data.detections.image])
    fitting = units.drawn(among, share, np.random.default_rng(settings.seed))
    rest = whole.images[~fitting[whole.images]]
    # The rest must have room for the images that no margin can cover.
    roomy = Sample(units.of_image[rest]).supports(*risks(settings.alpha / 2, settings.delta, 1))
    return fitting if roomy and whole.sample.n - len(rest) >= _LEAST_FIT_IMAGES else None


def _infinite_margin(
    share: float, threshold: float, parts: list[Dataset], units: Units, settings: Settings
) -> UnsupportedError:
    best_cases = [(ImagesWithObjects(part, units), needed_at_best(part)) for part in parts]

    def works(asked: Settings, cases: int = len(parts)) -> bool:
        shares = risks(asked.alpha, asked.delta, 1)
        return all(
            math.isfinite(images.ranking(needed, asked).threshold(*shares))
            for images, needed in best_cases[:cases]
        )

    remedies = []
    if settings.score_threshold is not None:
        remedies.append("lower --score-threshold, or leave it out to have it chosen")
    elif works(settings, cases=1):
        lowest = search.lowest_threshold(parts[0], settings)
        remedies.append(f"use --score-threshold {lowest:g} --method multiplicative")
    else:
        remedies.append(
            "export detections with lower scores, as no threshold of this file is enough"
        )
    alpha = least_that_works(lambda value: works(replace(settings, alpha=value)))
    if alpha is not None and alpha > settings.alpha:
        remedies.append(f"use --alpha {alpha:g} or more")
    beta = least_that_works(lambda value: works(replace(settings, beta=value)))
    if settings.level == "image" and beta is not None and beta > settings.beta:
        remedies.append(f"use --beta {beta:g} or more")
    lost = (
        f"{share:.1%} of the images cannot be covered, since too many of their objects have"
        if settings.level == "image"
        else f"on average {share:.1%} of an image's objects have"
    )
    return UnsupportedError(
        f"The margin is infinite at alpha {settings.alpha:g}: at a score threshold of "
        f"{threshold:g}, {lost} no detection of their class in the image. "
        f"You can {'; or '.join(remedies)}."
    )
