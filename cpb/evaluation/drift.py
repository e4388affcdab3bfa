"""Whether new detections look like the calibration's. It needs no labels."""

from collections import Counter

import numpy as np
from msgspec import Struct

from cpb.conformal.margins import Margins
from cpb.conformal.profile import Profile, Shares
from cpb.evaluation.shares import FALSE_ALARMS
from cpb.support.results import Result

MATTERS = 0.1  # a share of detections must move by this much
CAVEAT = (
    "Drift cannot prove that coverage holds: a detector's errors can grow while its output looks "
    "the same. Only `cpb evaluate` on labelled data can."
)


class Shift(Struct):
    """The largest change in one property of the detections."""

    feature: str
    median_before: float | None
    median_now: float | None
    where: str  # the detections whose share changed most
    share_before: float
    share_now: float
    significant: bool
    drifted: bool  # significant, and large enough to matter


class Drift(Result):
    drifted: bool
    detections: int
    calibration_detections: int
    shifts: list[Shift]
    caveat: str
    left_out: dict[str, int]


def drift_between(margins: Margins, now: Profile | None, left_out: Counter[str]) -> Drift:
    """`now` is None if no new detection is reached by the margins."""
    before, earlier = margins.summary.profile, Counter(margins.summary.left_out)
    count, features = now.classes.n if now else 0, len(before.distributions) + 2
    if now is None:
        shifts = [Shift("detections", None, None, "reached by the margins", 1, 0, True, True)]
    else:
        shifts = _shifts(before, now, margins.classes.names, features)
        # The profile has only the known classes. With --classes, no others are of interest.
        old, new = _unlisted(before.classes.n, earlier), _unlisted(count, left_out)
        if new.shares[0] + old.shares[0] and not margins.settings.classes:
            change = _largest_change(old, new, ["not in the truth"], features)
            shifts.append(Shift("unknown class", None, None, *change))
    drifted = any(shift.drifted for shift in shifts)
    return Drift(drifted, count, before.classes.n, shifts, CAVEAT, dict(left_out))


def _unlisted(listed: int, left_out: Counter[str]) -> Shares:
    count = left_out["of_unlisted_classes"]
    return Shares(listed + count, listed + count, [count / (listed + count)], [0])


def _shifts(before: Profile, now: Profile, class_names: list[str], features: int) -> list[Shift]:
    found = []
    for name, old in before.distributions.items():
        new = now.distributions[name]
        places = [f"{cut:.4g} or less" for cut in old.cuts]
        if not old.at_or_below.shares[0]:
            places[0] = f"under {old.cuts[0]:.4g}"
        change = _largest_change(old.at_or_below, new.at_or_below, places, features)
        found.append(Shift(name, old.median, new.median, *change))
    change = _largest_change(before.classes, now.classes, class_names, features, by_kind=True)
    return [*found, Shift("class", None, None, *change)]


def _largest_change(
    before: Shares, now: Shares, places: list[str], features: int, by_kind: bool = False
) -> tuple[str, float, float, bool, bool]:
    from scipy.special import stdtrit

    old, new = np.array(before.shares), np.array(now.shares)
    # A small batch cannot show how much its units vary, so the calibration's variance is a floor.
    pooled = (old * before.n + new * now.n) / (before.n + now.n)
    per_item = np.maximum(np.multiply(before.variances, before.n), pooled * (1 - pooled))
    variance = per_item / before.n + np.maximum(now.variances, per_item / now.n)
    freedom = max(before.effective_units - 1, 1)  # with few videos, that variance is itself unsure
    limit = stdtrit(freedom, 1 - FALSE_ALARMS / (2 * features * len(old)))
    change = np.abs(new - old)
    significant = change - 0.5 / now.n > limit * np.sqrt(variance)
    at = int(np.argmax(change + significant))
    # Many classes can each move a little: what matters is the share that changed class in all.
    moved = max(change[at], change[significant].sum() / 2) if by_kind else change[at]
    is_significant = bool(significant[at])
    return (
        places[at],
        old[at].item(),
        new[at].item(),
        is_significant,
        bool(is_significant and moved >= MATTERS),
    )
