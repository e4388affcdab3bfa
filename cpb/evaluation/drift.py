"""Whether new detections look like the calibration's. It needs no labels.

A change is drift if it is more than chance, large, and clearly beyond the range that the
calibration's own videos or scenes span.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cpb.conformal.margins import Margins
from cpb.conformal.profile import Profile, Rate, Shares, profile
from cpb.data.boxes import Boxes
from cpb.data.images import Images
from cpb.data.units import Units
from cpb.evaluation.labelling import LabelsNeeded, estimate_labels_needed
from cpb.evaluation.shares import FALSE_ALARMS
from cpb.matching.scenes import find_units
from cpb.support.arrays import Floats, Mask
from cpb.support.results import Result

MATTERS = 0.1  # a share of the detections must move by this much, or their number by this share
CAVEAT = (
    "Drift cannot prove that coverage holds: a detector's errors can grow while its output looks "
    "the same. Only `cpb evaluate` on labelled data can."
)
_FEATURES = 7  # that share the false alarms: four distributions, two of classes, and the rate
_BEYOND_RANGE = 0.05  # and end this far outside the range of the calibration's videos or scenes


class Shift(Struct):
    """The largest change in one property of the detections."""

    feature: str
    median_before: float | None
    median_now: float | None
    where: str  # the detections whose share changed most
    share_before: float
    share_now: float
    significant: bool
    drifted: bool
    within_range: bool = False  # large, but the calibration's own videos or scenes vary as much


class RateShift(Struct):
    """The change in the mean number of detections an image, images without any included."""

    before: float
    now: float
    images: int
    significant: bool
    drifted: bool
    within_range: bool


class Drift(Result):
    drifted: bool
    detections: int
    calibration_detections: int
    shifts: list[Shift]
    caveat: str
    left_out: dict[str, int]
    rate: RateShift | None
    why_no_rate: str | None
    range_over: str | None  # "video" or "scene", if the calibration's own range was allowed for
    labels_needed: LabelsNeeded | None  # if there is drift


class _Change(NamedTuple):
    where: str
    share_before: float
    share_now: float
    significant: bool
    drifted: bool
    within_range: bool


def find_drift(
    margins: Margins, found: Boxes, images: Images, seen: Mask | None, left_out: Counter[str]
) -> Drift:
    """`seen` are all the `images` that the detector ran on, if that is known."""
    if not len(found):
        return drift_between(margins, None, left_out)
    before, unit = margins.summary.profile, margins.guarantee.unit
    groups = Units.of_images(images)
    if before.ranges or unit not in ("box", "image"):
        # Without a truth, the detections stand in for it in showing videos and scenes.
        groups = Units.stated(images, unit) or find_units(images, found, None)
    units = Units.of_images(images) if unit in ("box", "image") else groups
    now = profile(found, units.of_image, len(margins.classes.names), before, seen)
    sizes = np.bincount(groups.of_image[found.image]).astype(float)
    videos = None if groups.are_small else float(len(found) ** 2 / (sizes @ sizes))
    return drift_between(margins, now, left_out, videos)


def drift_between(
    margins: Margins, now: Profile | None, left_out: Counter[str], videos: float | None = None
) -> Drift:
    """`now` is None if no new detection is reached by the margins.

    `videos` is the effective number of videos that it comes from, if that is known.
    """
    before, earlier = margins.summary.profile, Counter(margins.summary.left_out)
    count, rate, why_no_rate = now.classes.n if now else 0, None, None
    if now is None:
        shifts = [Shift("detections", None, None, "reached by the margins", 1, 0, True, True)]
    else:
        # The mean of several videos or scenes varies less than a single one does.
        groups = videos or (count / before.ranges.largest if before.ranges else 1)
        narrowing = 1 / math.sqrt(max(groups, 1))
        shifts = _shifts(before, now, margins.classes.names, narrowing)
        # The profile has only the known classes. With --classes, no others are of interest.
        old, new = _unlisted(before.classes.n, earlier), _unlisted(count, left_out)
        if new.shares[0] + old.shares[0] and not margins.settings.classes:
            change = _largest_change(old, new, ["not in the truth"], np.array([old.shares] * 2))
            shifts.append(Shift("unknown class", None, None, *change))
        if before.rate is None:
            why_no_rate = "this margin file is too old to have their number; calibrate again"
        elif now.rate is None:
            why_no_rate = "these detections do not list them; give all images with --dt-index"
        else:
            mean = before.rate.mean
            usual = np.array(before.ranges.rate if before.ranges else (mean, mean))
            rate = _rate_shift(before.rate, now.rate, mean + narrowing * (usual - mean))
    drifted = any(shift.drifted for shift in shifts) or bool(rate and rate.drifted)
    return Drift(
        *(drifted, count, before.classes.n, shifts, CAVEAT, dict(left_out), rate, why_no_rate),
        range_over=before.ranges.noun if before.ranges else None,
        labels_needed=estimate_labels_needed(margins) if drifted else None,
    )


def _unlisted(listed: int, left_out: Counter[str]) -> Shares:
    count = left_out["of_unlisted_classes"]
    return Shares(listed + count, listed + count, [count / (listed + count)], [0])


def _shifts(before: Profile, now: Profile, class_names: list[str], narrowing: float) -> list[Shift]:
    def compare(name: str, places: list[str]) -> _Change:
        old, ranges = before.shares[name], before.ranges
        usual = np.array(ranges.shares[name] if ranges else [old.shares] * 2)
        usual = old.shares + narrowing * (usual - old.shares)
        return _largest_change(old, now.shares[name], places, usual, by_kind=name == "class")

    found = []
    for name, old in before.distributions.items():
        places = [f"{cut:.4g} or less" for cut in old.cuts]
        if not old.at_or_below.shares[0]:
            places[0] = f"under {old.cuts[0]:.4g}"
        found.append(
            Shift(name, old.median, now.distributions[name].median, *compare(name, places))
        )
    return [*found, Shift("class", None, None, *compare("class", class_names))]


def _largest_change(
    before: Shares, now: Shares, places: list[str], usual: Floats, by_kind: bool = False
) -> _Change:
    """`usual` has two rows: the lowest and the highest shares that are nothing new."""
    old, new = np.array(before.shares), np.array(now.shares)
    # A small batch cannot show how much its units vary, so the calibration's variance is a floor.
    pooled = (old * before.n + new * now.n) / (before.n + now.n)
    per_item = np.maximum(np.multiply(before.variances, before.n), pooled * (1 - pooled))
    extra = np.maximum(now.variances - per_item / now.n, 0)
    change, beyond = np.abs(new - old), np.abs(new - new.clip(*usual))
    expected = per_item * (1 / before.n + 1 / now.n)
    chance = np.hypot(
        _chance_limit(expected, before.effective_units, len(old)),
        _chance_limit(extra, now.effective_units, len(old)),
    )
    significant = change - 0.5 / now.n > chance

    def largest(moved: Floats) -> float:
        # Many classes can each move a little: what matters is the share that changed class in all.
        in_all = moved[significant].sum() / 2 if by_kind else 0
        return float(max(moved[significant].max(initial=0), in_all))

    is_large = largest(change) >= MATTERS
    drifted = is_large and largest(beyond) >= _BEYOND_RANGE
    at = int(np.argmax((beyond if drifted else change) + significant))
    is_within = is_large and not drifted
    return _Change(
        places[at], old[at].item(), new[at].item(), bool(significant[at]), drifted, is_within
    )


def _rate_shift(before: Rate, now: Rate, usual: Floats) -> RateShift:
    # As for shares, the calibration's variance is a floor; so is that of counts that are random.
    per_image = max(before.variance * before.images, before.mean)
    chance = np.hypot(
        _chance_limit(per_image * (1 / before.images + 1 / now.images), before.effective_units),
        _chance_limit(max(now.variance - per_image / now.images, 0), now.effective_units),
    )
    change = abs(now.mean - before.mean)
    significant = bool(change > chance)
    nearest = float(np.clip(now.mean, *usual))
    is_large = significant and change >= MATTERS * before.mean
    drifted = is_large and abs(now.mean - nearest) >= _BEYOND_RANGE * before.mean
    is_within = is_large and not drifted
    return RateShift(before.mean, now.mean, now.images, significant, drifted, is_within)


def _chance_limit(variance: Floats | float, units: float, tests: int = 1) -> Floats:
    """The change that a variance seen in `units` explains, in one of a feature's `tests`."""
    from scipy.special import stdtrit

    freedom = max(units - 1, 1)  # with few videos, the variance is itself unsure
    limit: Floats = stdtrit(freedom, 1 - FALSE_ALARMS / (2 * _FEATURES * tests)) * np.sqrt(variance)
    return limit
