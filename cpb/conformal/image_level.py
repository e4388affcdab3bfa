"""Levels `image` and `recall`: one margin from whole images, missed objects included."""

import math
from functools import partial

import numpy as np
from msgspec.structs import replace

from cpb.boxes import Mask
from cpb.conformal import search
from cpb.conformal.calibration import Calibration, Works, least_alpha, require_support, risks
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
    works = partial(_works, data, units)
    require_support(whole.sample, units, settings, works)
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
    share, sample, caveat = images.hopeless_share(needed, settings), images.sample, None
    if quantiles is None:
        raise _infinite_margin(share, threshold, data, works, settings)
    if share and not settings.delta and not _is_clearly_coverable(share, sample, settings.alpha):
        caveat = (
            f"Objects with no detection of their class already cost {share:.1%} of coverage, so "
            f"near alpha that the margin may be finite only by luck, and then falls short. Raise "
            "--alpha, lower the threshold, or use --delta."
        )
    rule = Rule(shape, [Group("all", [], quantiles[0], sample.n, sample.effective_units)])
    return Calibration(rule, [sample], whole.sample.n - sample.n, threshold, at_alpha, caveat)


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


def _is_clearly_coverable(share: float, sample: Sample, alpha: float) -> bool:
    """Whether the loss that no margin removes is under alpha, beyond the luck of the sample.

    The theorem's average counts a refused calibration as one that covers. So where refusals are
    likely, the calibrations that get through cover less than that average.
    """
    units = sample.effective_units
    if share + 4 * math.sqrt(alpha / units) < alpha:  # spares most runs the import
        return True
    from scipy.special import betainc

    return share < alpha and bool(betainc((1 - share) * units, share * units + 1, 1 - alpha) < 0.05)


def _works(data: Dataset, units: Units, asked: Settings) -> bool:
    """Whether calibrating with every detection of `data` would succeed, and not just by luck."""
    units = units.as_in(asked)
    whole, needed = ImagesWithObjects(data, units), needed_at_best(data)
    if not whole.sample.n:
        return False
    share = whole.hopeless_share(needed, asked)
    if share and not _is_clearly_coverable(share, whole.sample, asked.alpha):
        return False
    if (fitting := _fitting_images(data, whole, units, asked)) is not None:
        needed = needed[~fitting[data.objects.image]]
        whole = ImagesWithObjects(data.on_images(~fitting), units)
    return math.isfinite(
        whole.ranking(needed, asked).threshold(*risks(asked.alpha, asked.delta, 1))
    )


def _infinite_margin(
    share: float, threshold: float, data: Dataset, works: Works, settings: Settings
) -> UnsupportedError:
    lowest = search.lowest_threshold(data, settings)
    if data.left_out["below_threshold"]:
        remedies = ["try a lower --score-threshold, or leave it out to have it chosen"]
    elif works(replace(settings, score_threshold=lowest, method="multiplicative")):
        remedies = [f"use --score-threshold {lowest:g} --method multiplicative"]
    else:
        remedies = ["export detections with lower scores, as no threshold of this file is enough"]
    if alpha := least_alpha(settings, works):
        remedies.append(f"use --alpha {alpha:g} or more")
    if settings.level == "image":
        beta = least_that_works(lambda b: b > settings.beta and works(replace(settings, beta=b)))
        remedies += [f"use --beta {beta:g} or more"] if beta else []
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
