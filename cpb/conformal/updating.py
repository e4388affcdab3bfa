"""From margins and a batch of late labels to the next margins."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cpb.conformal.coverage import Coverage
from cpb.conformal.guarantee import state_long_run_guarantee
from cpb.conformal.levels import LEVELS
from cpb.conformal.margins import Margins
from cpb.conformal.provenance import Provenance
from cpb.conformal.rule import Quantiles, Rule
from cpb.conformal.summary import CurvePoint
from cpb.conformal.tracking import GAIN, Tracker, Tracking, Update
from cpb.data.boxes import SIDES, Sides
from cpb.matching.labelled import Labelled
from cpb.settings.field import flag
from cpb.support.arrays import Floats
from cpb.support.errors import DataError, UnsupportedError

MOST_UPDATES_KEPT = 100

_TRACKED_LEVELS = ("box", "coordinate")
_WHY_UNSUPPORTED = {
    "by": "a batch has too few objects of each group to steer its margin",
    "per_unit": "updates promise a mean over time, and nothing about each unit",
    "delta": "updates promise a mean over time, and no chance for a calibration set",
    "label_alpha": "updates move the margins alone, and the promise is about labels too",
    "features": "records with and without the fields need margins that move apart",
}
_STEP_ALPHA, _MEDIAN_ALPHA = 0.2, 0.5  # a few videos already know t at these
_TOLERATED_BEYOND_BORDER = 0.25  # times alpha; the bound needs it to be at most 1
_BEYOND_ANY_SCORE = 1e9  # in steps


def require_updatable(margins: Margins) -> None:
    settings = margins.settings
    if settings.level not in _TRACKED_LEVELS:
        raise UnsupportedError(
            f"Margins of --level {settings.level} cannot be updated: they count missed objects, "
            "which no margin may be able to reach. Calibrate again on recent labels, or use "
            "--level box or coordinate."
        )
    for key, reason in _WHY_UNSUPPORTED.items():
        if getattr(settings, key):
            raise UnsupportedError(
                f"Margins that were calibrated with {flag(key)} cannot be updated: {reason}. "
                f"Calibrate again, on recent labels or without {flag(key)}."
            )
    tracking = margins.tracking
    if tracking and (
        tuple(tracking.trackers) != LEVELS[settings.level].promised(settings)
        or (tracking.start.inner is not None) != settings.inner
    ):
        raise DataError(
            "The margin file is damaged (its updates do not fit its settings). Go on from an "
            "earlier one."
        )


class BatchOutcome(Struct):
    """What an update made of its batch."""

    pairs: int  # that were counted; with none, the margins are as before
    objects: int  # on the images that were counted
    repeated_images: int  # left out, since calibration or an earlier update counted them
    median_margins_before: Sides
    ended_border_stop: bool
    left_out: dict[str, int]


def update_margins(
    margins: Margins, labelled: Labelled, provenance: Provenance
) -> tuple[Margins, BatchOutcome]:
    """Count the images of `labelled` that are new. `margins` must be updatable."""
    fingerprints = margins.summary.fingerprints
    is_repeat = fingerprints.were_counted(labelled.data)
    batch = labelled.on_images(~is_repeat)
    pairs, moved = len(batch.matches.found), margins
    if pairs:
        seen = fingerprints.with_update(labelled.data)
        summary = replace(margins.summary, fingerprints=seen, median_growth=None)
        moved = replace(_move_margins(margins, batch, provenance), summary=summary)
    return moved, BatchOutcome(
        pairs,
        len(batch.data.objects),
        int(is_repeat.sum()),
        margins.median_margins,
        moved.rule.border_overhang != margins.rule.border_overhang,
        dict(batch.data.left_out),
    )


def _move_margins(margins: Margins, batch: Labelled, provenance: Provenance) -> Margins:
    settings, level = margins.settings, LEVELS[margins.settings.level]
    before = margins.tracking
    start = before.start if before else margins.rule.groups[0].t
    step, pixel_step = _find_steps(margins.summary.curve, settings.alpha)
    coverage = Coverage(batch, margins.rule, settings.beta)
    found, true = batch.matches.found, batch.matches.true.corners

    scores = margins.rule.shape.nonconformity(found, true)
    needed = (np.c_[scores, -scores][:, : len(step)] - _as_row(start)) / step
    trackers, covered = {}, {}
    for name in level.promised(settings):
        tracker = before.trackers[name] if before else Tracker()
        covered[name] = float(coverage.pairs[name].mean())
        own_scores = needed[:, SIDES.index(name)] if name in SIDES else needed
        trackers[name] = tracker.after_batch(
            1 - covered[name], len(found), float(own_scores.max()), settings.alpha
        )

    # One offset for each side, or one for all of them.
    offsets = np.array([tracker.offset for tracker in trackers.values()])
    rule = _with_t(margins.rule, _as_row(start) + offsets * step)
    if _border_stop_is_in_the_way(margins, batch, step):
        rule = replace(rule, border_overhang=None)

    calibrated = next(point for point in margins.summary.curve if point.alpha == settings.alpha)
    pixels = _as_sides((calibrated.median_margins + offsets * pixel_step).round(2))
    number, history = (before.updates + 1, before.history) if before else (1, [])
    latest = Update(number, provenance, len(found), min(covered.values()), pixels)
    pairs = len(found) + (before.pairs if before else 0)
    tracking = Tracking(start, trackers, pairs, [*history, latest][-MOST_UPDATES_KEPT:])
    guarantee = state_long_run_guarantee(margins.guarantee, level, tracking, settings)
    return replace(margins, guarantee=guarantee, rule=rule, tracking=tracking)


def _find_steps(curve: list[CurvePoint], alpha: float) -> tuple[Floats, Floats]:
    """One step in each t, and what it does to each side's median margin in pixels.

    If the scores have an exponential tail of scale s, the miss rate near alpha falls by alpha / s
    for each unit of t. A step of `GAIN` * s / alpha then closes that share of a gap.
    """
    for median in (point for point in curve if point.alpha == _MEDIAN_ALPHA):
        tail = [point for point in curve if point.alpha < _MEDIAN_ALPHA]
        for point in sorted(tail, key=lambda point: abs(point.alpha - _STEP_ALPHA)):
            spread = _as_row(point.groups[0]) - _as_row(median.groups[0])
            if (spread > 0).all():
                factor = GAIN / alpha / math.log(_MEDIAN_ALPHA / point.alpha)
                pixels = np.subtract(point.median_margins, median.median_margins)
                return factor * spread, factor * pixels
    raise UnsupportedError(
        "These margins cannot be updated: their calibration data does not show how widely the "
        "detector's errors vary, which sets the size of a move. Calibrate on more data."
    )


def _border_stop_is_in_the_way(margins: Margins, batch: Labelled, step: Floats) -> bool:
    """Whether too many labels lie past the border at which margins stop, out of reach of any t."""
    rule, settings = margins.rule, margins.settings
    if rule.border_overhang is None:
        return False
    widest = _with_t(rule, _as_row(rule.groups[0].t) + _BEYOND_ANY_SCORE * step)
    reached = Coverage(batch, widest, settings.beta).pairs["box"]
    return bool(1 - reached.mean() > _TOLERATED_BEYOND_BORDER * settings.alpha)


def _as_row(t: Quantiles) -> Floats:
    """The four outer values, and then the four inner ones if there are any."""
    return np.array([*t.outer, *(t.inner or ())])


def _with_t(rule: Rule, row: Floats) -> Rule:
    inner = _as_sides(row[4:]) if len(row) > 4 else None
    return rule.with_quantiles([Quantiles(_as_sides(row[:4]), inner)])


def _as_sides(values: Floats) -> Sides:
    left, top, right, bottom = values.tolist()
    return left, top, right, bottom
