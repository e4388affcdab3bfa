"""The evaluation of one detections file."""

import logging
from typing import Literal

import numpy as np
from msgspec import Struct

from cpb.boxes import SLACK
from cpb.conformal.fingerprints import Overlap
from cpb.conformal.guarantee import Guarantee
from cpb.conformal.margins import Margins
from cpb.conformal.price import Price, price
from cpb.conformal.rule import Enlarged
from cpb.dataset import Dataset
from cpb.evaluation.claim import Claim
from cpb.evaluation.judgement import Judgement, enlarged, excess_area, promised
from cpb.evaluation.shares import Share
from cpb.evaluation.slices import Slice, slices
from cpb.evaluation.worst import Worst, worst
from cpb.matching.matches import Counts, match
from cpb.scores.average_precision import AveragePrecision, average_precision
from cpb.scores.confidence import Confidence, confidence
from cpb.settings import Settings
from cpb.text import counted
from cpb.units import Units

log = logging.getLogger("cpb")

Verdict = Literal["consistent", "below_target", "calibration_data", "too_little_data"]


class Evaluation(Struct, kw_only=True):
    counts: Counts
    coverage: dict[str, Share]
    excess_area: float | None
    unit: str  # what the intervals are over
    beta: float
    guarantee: Guarantee | None
    promised: tuple[str, ...]  # the keys of `coverage` that the guarantee is about
    verdict: Verdict | None
    overlap: Overlap | None
    without_own_guarantee: int  # pairs outside every group of --by
    failed_limits: list[str]  # of --min-coverage and --max-excess-area
    price: Price | None
    slices: dict[str, list[Slice]]
    worst: Worst | None
    scores: Confidence | None
    ap: AveragePrecision | None
    omitted: dict[str, str]  # why `scores` or `ap` is absent
    left_out: dict[str, int]

    def weakest_slice(self) -> tuple[str, Slice] | None:
        """The slice whose interval ends lowest, among those that have a target if any does."""
        found = [(field, one) for field, some in self.slices.items() for one in some]
        found = [pair for pair in found if pair[1].coverage.target] or found
        return min(
            found, key=lambda f: (not f[1].coverage.below_target, f[1].coverage.high), default=None
        )


def judge(data: Dataset, settings: Settings, margins: Margins | None) -> Judgement:
    """Match the detector's own boxes, and find the boxes to judge: shipped, enlarged or raw."""
    matches = match(data.above(settings.threshold), settings.iou, settings.matcher)
    if settings.clip:
        matches = matches.clipped()
    found = matches.data.detections
    if margins is None:
        return Judgement(matches, Enlarged(found.corners, None), settings.beta)
    boxes = enlarged(margins.rule, found, data.images.sizes, settings)
    if found.shipped is not None:
        outer = np.where(np.isnan(found.shipped), found.corners, found.shipped)
        if differing := int((np.abs(outer - boxes.outer) > 0.01 + SLACK).any(axis=1).sum()):
            log.warning(
                f"This margin file would not give {counted(differing, 'shipped box')}. "
                "They are judged as they were shipped."
            )
        inner = found.shipped_inner
        if boxes.inner is None or inner is None:
            inner = None if boxes.inner is None else np.full_like(outer, np.nan)
        boxes = Enlarged(outer, inner)
    return Judgement(matches, boxes, settings.beta)


def units_for_intervals(data: Dataset, settings: Settings, margins: Margins | None) -> Units:
    if margins is None:
        return Units.of(data.images, "image" if settings.unit == "box" else settings.unit)
    unit = margins.guarantee.unit
    if unit in ("box", "image"):
        return Units.of(data.images, "image" if margins.guarantee.within_videos else None)
    if data.images.field(unit) is None:
        log.warning(f"The truth has no field {unit}, so intervals take its images as independent.")
        return Units.of(data.images, "image")
    return Units.of(data.images, unit)


def evaluation(
    data: Dataset, judgement: Judgement, settings: Settings, margins: Margins | None, runs: int = 1
) -> Evaluation:
    """`data` also holds the detections under the threshold. The gate is one of `runs`."""
    matches, units = judgement.matches, units_for_intervals(data, settings, margins)
    overlap = margins.summary.fingerprints.overlap(matches.data, units) if margins else None
    leaked = overlap is not None and overlap.images + overlap.videos > 0
    claim = Claim(judgement, units, None if leaked else margins)
    measures = (*judgement.pairs, "objects", "image", "recall")
    coverage = {measure: claim.share(measure, tests=runs) for measure in measures}
    excess = excess_area(judgement.paired_boxes.outer, matches.true.corners)
    judged = promised(settings) if margins else ("box",)

    verdict: Verdict | None = None
    if leaked:
        verdict = "calibration_data"
    elif margins:
        verdict = _verdict([coverage[key] for key in judged], claim.could_fail(runs))

    cost = None
    if settings.counts_misses:
        image = matches.data.detections.image
        cost = price(judgement.boxes.outer, image, data.images, settings.threshold)
    scores, ap = _score_metrics(data, units, settings, margins)
    return Evaluation(
        counts=matches.counts(),
        coverage=coverage,
        excess_area=excess,
        unit=units.noun,
        beta=settings.beta,
        guarantee=margins.guarantee if margins else None,
        promised=judged if margins else (),
        verdict=verdict,
        overlap=overlap,
        without_own_guarantee=int(margins.rule.lacks_own_guarantee(matches.found).sum())
        if margins
        else 0,
        failed_limits=_failed_limits({key: coverage[key] for key in judged}, excess, settings),
        price=cost,
        slices=slices(judgement, claim, settings, runs),
        worst=worst(judgement, margins, settings.worst) if settings.worst else None,
        scores=scores if isinstance(scores, Confidence) else None,
        ap=ap if isinstance(ap, AveragePrecision) else None,
        omitted={key: why for key, why in (("scores", scores), ("ap", ap)) if isinstance(why, str)},
        left_out=dict(matches.data.left_out),
    )


def _verdict(promised: list[Share], could_fail: bool) -> Verdict:
    if any(share.below_target for share in promised):
        return "below_target"
    reached = all((share.observed or 0) >= (share.target or 0) for share in promised)
    return "consistent" if reached or could_fail else "too_little_data"


def _score_metrics(
    data: Dataset, units: Units, settings: Settings, margins: Margins | None
) -> tuple[Confidence | str, AveragePrecision | str | None]:
    found, threshold = data.detections, settings.threshold
    has_lower = data.left_out["below_threshold"] or (found.scores < threshold).any()
    was_cut = found.shipped is not None and not has_lower and threshold > 0
    reason = (
        f"`cpb apply` cut away the detections under {threshold:g}; "
        "evaluate the detector's own file, or apply with --keep-rest"
    )
    scores: Confidence | str = reason
    if not (was_cut and threshold > settings.confidence_floor):
        scores = confidence(data, units, settings, margins.calibrator if margins else None)
    if not settings.ap:
        return scores, None
    return scores, reason if was_cut else average_precision(data)


def _failed_limits(judged: dict[str, Share], excess: float | None, settings: Settings) -> list[str]:
    failed = []
    least, most = settings.min_coverage, settings.max_excess_area
    for name, share in judged.items():
        if least is not None and (share.observed is None or share.observed < least):
            seen = "unknown" if share.observed is None else f"{share.observed:.4f}"
            failed.append(f"{name} coverage is {seen}, and --min-coverage is {least:g}")
    if most is not None and (excess is None or excess > most):
        seen = "unknown" if excess is None else f"{excess:.4f}"
        failed.append(f"excess area is {seen}, and --max-excess-area is {most:g}")
    return failed
