"""The evaluation of one detections file."""

import logging
from dataclasses import replace

import numpy as np

from cpb.conformal.cost import BoxCost
from cpb.conformal.coverage import Coverage
from cpb.conformal.estimates import Estimate
from cpb.conformal.fingerprints import Overlap
from cpb.conformal.guarantee import Guarantee
from cpb.conformal.guards import refuse_missing_fields
from cpb.conformal.levels import LEVELS
from cpb.conformal.margins import Margins
from cpb.conformal.rule import Enlarged
from cpb.data.boxes import SLACK, contains, largest_side
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.claim import Claim, independent_units
from cpb.evaluation.shares import Share
from cpb.evaluation.slices import Slice, slices
from cpb.evaluation.verdict import Evidence, Finding, Verdict, decide
from cpb.evaluation.worst import Worst, worst
from cpb.matching.labelled import Labelled
from cpb.matching.matches import Confusion, Counts
from cpb.scores.average_precision import AveragePrecision, average_precision
from cpb.scores.confidence import Confidence, confidence
from cpb.settings.combined import Settings
from cpb.support.arrays import Floats, Mask
from cpb.support.parallel import in_background
from cpb.support.results import Result
from cpb.support.text import counted

log = logging.getLogger("cpb")

NEAR_MISS_IOU = 0.3


class Evaluation(Result, kw_only=True):
    counts: Counts
    coverage: dict[str, Share]  # every pair, object or image counts once
    excess_area: float | None
    label_set_size: float | None  # the mean, over the pairs
    confusions: list[Confusion]  # objects, missed or not, whose box has another class
    unit: str  # what the intervals are over
    beta: float
    guarantee: Guarantee | None
    promised: tuple[str, ...]  # the keys of `coverage` that the guarantee is about
    promised_coverage: dict[str, Share]  # those again, weighed as the guarantee says
    verdict: Verdict | None
    evidence: Evidence | None
    more_misses: bool  # clearly fewer objects are detected than in calibration
    detected_in_calibration: float | None
    with_near_misses: Share | None  # box coverage if looser overlaps counted as pairs too
    overlap: Overlap | None
    without_own_guarantee: int  # pairs whose class or size has no margin of its own under --by
    rescaled: int  # detections on pictures of another resolution than the calibration's
    failed_limits: list[str]  # of --min-coverage and --max-excess-area
    price: BoxCost | None
    slices: dict[str, list[Slice]]
    worst: Worst | None
    scores: Confidence | None
    ap: AveragePrecision | None
    omitted: dict[str, str]  # why `scores` or `ap` is absent
    left_out: dict[str, int]

    def deciding_measure(self) -> str:
        """The key of `promised_coverage` that the verdict rests on."""
        shares = self.promised_coverage
        failing = [name for name, one in shares.items() if one.below_target]
        if not failing and self.evidence and self.evidence.measure == "label":
            return "label"
        # A share of labels has a target of its own, so its size says nothing beside the others.
        return min(failing or self.promised, key=lambda name: shares[name].observed or 0)

    def weakest_slice(self) -> tuple[str, Slice] | None:
        """The slice whose interval ends lowest, among those that have a target if any does."""
        found = [(field, one) for field, some in self.slices.items() for one in some]
        found = [pair for pair in found if pair[1].coverage.target] or found
        return min(
            found, key=lambda f: (not f[1].coverage.below_target, f[1].coverage.high), default=None
        )


def find_coverage(data: Dataset, settings: Settings, margins: Margins | None) -> Coverage:
    """Match the detector's own boxes, and find the boxes to judge: shipped, enlarged or raw."""
    labelled = Labelled(data.above(settings.threshold), settings)
    coverage = Coverage(labelled, margins.rule if margins else None, settings.beta)
    found = labelled.data.detections
    if margins is not None and len(found):
        refuse_missing_fields(margins.count_needed_fields(found), "The detections file")
    if margins is None or found.shipped is None:
        return coverage
    outer, expected = (
        np.where(np.isnan(found.shipped), found.corners, found.shipped),
        coverage.boxes,
    )
    differs = _differ(outer, expected.outer)
    if differs.any() and not margins.rule.clip:  # `apply` may not have known the pictures' sizes
        differs &= _differ(outer, margins.rule.enlarge(found).outer)
    if differs.any():
        log.warning(
            f"This margin file would not give {counted(int(differs.sum()), 'shipped box')}. "
            "They are judged as they were shipped."
        )
    inner = None
    if expected.inner is not None:
        inner = np.full_like(outer, np.nan) if found.shipped_inner is None else found.shipped_inner
    return replace(coverage, shipped=Enlarged(outer, inner, expected.label_sets))


def _differ(first: Floats, second: Floats) -> Mask:
    differ: Mask = largest_side(np.abs(first - second)) > 0.01 + SLACK
    return differ


def evaluate_coverage(
    data: Dataset,
    coverage: Coverage,
    units: Units,
    settings: Settings,
    margins: Margins | None,
    gates: int = 1,
) -> Evaluation:
    """`data` also holds the detections under the threshold. The gate is one of `gates`."""
    independent, judged = independent_units(units, margins), coverage.matches.data
    overlap = margins.summary.fingerprints.overlap(judged, independent) if margins else None
    has_leak = overlap is not None and overlap.images + overlap.videos > 0
    claim = Claim(coverage, units, independent, None if has_leak else margins)
    result = summarise_coverage(data, claim, settings, margins, gates)
    result.overlap = overlap
    return result


def summarise_coverage(
    data: Dataset, claim: Claim, settings: Settings, margins: Margins | None, gates: int = 1
) -> Evaluation:
    """With `margins` that `claim` promises nothing for, the test set holds calibration data."""
    with in_background(lambda: _score_metrics(data, claim.independent, settings, margins)) as wait:
        result = _judge_boxes(claim, settings, margins, gates)
        scores, ap = wait()
    result.scores = scores if isinstance(scores, Confidence) else None
    result.ap = ap if isinstance(ap, AveragePrecision) else None
    result.omitted = {k: why for k, why in (("scores", scores), ("ap", ap)) if isinstance(why, str)}
    return result


def _judge_boxes(
    claim: Claim, settings: Settings, margins: Margins | None, gates: int
) -> Evaluation:
    """All of an evaluation but its scores and AP."""
    coverage, independent = claim.coverage, claim.independent
    level, matches = LEVELS[settings.level], coverage.matches
    promised = level.promised(settings) if margins else ()
    names = dict.fromkeys([*coverage.measure_names, *promised])
    shares = {name: Share.of(claim.estimate(name)) for name in names}

    detected_before = margins.summary.detected if margins and not coverage.is_held_out else None
    finding = Finding("calibration_data", {}, None, False)
    if claim.measures:
        finding = decide(claim, detected_before, gates)
    for name, judged in finding.promised.items():
        shares[name].target, shares[name].below_target = claim.target_of(name), judged.below_target

    found, unsure, rescaled = matches.data.detections, 0, 0
    if margins is not None:
        unsure = int(margins.rule.lacks_own_group(matches.found).sum())
        sizes = matches.data.images.sizes.take(found.image, axis=0)
        rescaled = int(margins.is_rescaled(found, sizes).sum())
    limited = {name: shares[name] for name in promised or ("box",)}
    return Evaluation(
        counts=matches.counts(),
        coverage=shares,
        excess_area=coverage.excess_area,
        label_set_size=coverage.label_set_size,
        confusions=matches.confusions(settings.iou),
        unit=independent.noun,
        beta=settings.beta,
        guarantee=margins.guarantee if margins else None,
        promised=promised,
        promised_coverage=finding.promised,
        verdict=finding.verdict if margins else None,
        evidence=finding.evidence,
        more_misses=finding.more_misses,
        detected_in_calibration=detected_before.mean if detected_before else None,
        with_near_misses=_with_near_misses(coverage, independent, settings)
        if "box" in claim.measures
        else None,
        overlap=None,
        without_own_guarantee=unsure,
        rescaled=rescaled,
        failed_limits=_failed_limits(limited, coverage.excess_area, settings),
        price=level.cost(coverage, settings.threshold),
        slices=slices(coverage, claim, settings, gates),
        worst=worst(coverage, level, settings.worst) if settings.worst else None,
        scores=None,
        ap=None,
        omitted={},
        left_out=dict(matches.data.left_out),
    )


def _with_near_misses(coverage: Coverage, units: Units, settings: Settings) -> Share | None:
    """Box coverage with the detector's worst boxes, which --iou keeps out of the guarantee."""
    matches = coverage.matches
    if settings.iou <= NEAR_MISS_IOU:
        return None
    near = matches.among_unpaired(NEAR_MISS_IOU, any_class=settings.label_alpha is not None)
    covered = contains(coverage.boxes.outer[near.paired], near.true.corners)
    image = np.concatenate([matches.found.image, near.found.image])
    values = np.concatenate([coverage.pairs["box"], covered])
    return Share.of(Estimate.of(values, units.of_image[image]))


def _score_metrics(
    data: Dataset, units: Units, settings: Settings, margins: Margins | None
) -> tuple[Confidence | str, AveragePrecision | str | None]:
    found, threshold = data.detections, settings.threshold
    has_lower = data.left_out["below_threshold"] or (found.scores < threshold).any()
    was_cut = False
    if margins is not None and found.shipped is not None and not has_lower:
        # No probability lies under a threshold of 0 or less, but a logit may.
        summary = margins.summary
        was_cut = (
            threshold > 0 or summary.highest_score > 1 or "below_threshold" in summary.left_out
        )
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
