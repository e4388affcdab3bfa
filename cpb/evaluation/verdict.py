"""The gate: whether a test set refutes the guarantee, bears it out, or is too small to tell."""

import math
from typing import Literal, NamedTuple

from msgspec import Struct

from cpb.conformal.estimates import Estimate
from cpb.evaluation.claim import Claim
from cpb.evaluation.shares import FALSE_ALARMS, Share

Verdict = Literal[
    "consistent", "below_target", "more_misses", "calibration_data", "too_little_data"
]
FAILING: tuple[Verdict, ...] = ("below_target", "more_misses")

_MISSES_SHARE_OF_ALARMS = 0.2  # the rest of the 5% is for the promised coverage
_TOLERATED_FALL = 0.1  # of the share of objects detected, relative to itself
_POWER_DEVIATIONS = 0.84  # a test of the advised size confirms sound margins four times in five


class Evidence(Struct):
    """What the test set shows about the weakest promised measure."""

    measure: str
    at_least: float  # the one-sided 95% lower bound
    confirms_from: float  # the bound that `consistent` takes: a miss rate under twice alpha
    units: int
    units_needed: int | None  # about how many would confirm sound margins, if these do not


class Finding(NamedTuple):
    verdict: Verdict
    promised: dict[str, Share]
    evidence: Evidence | None  # None if the test set has nothing that the guarantee is about
    more_misses: bool


def decide(claim: Claim, detected_before: Estimate | None, gates: int) -> Finding:
    """The false alarms are shared among this many `gates`, one for each detections file."""
    risk = FALSE_ALARMS / gates
    coverage_risk = risk * (1 - _MISSES_SHARE_OF_ALARMS) / len(claim.gated)
    shares = {}
    for name, found in claim.promised.items():
        size, target = claim.promised_calibration_size(name), claim.promised_target(name)
        shares[name] = Share.of(found, target, found.is_below(target, size, coverage_risk))
    more_misses = detected_before is not None and claim.estimate("detected").is_below(
        (1 - _TOLERATED_FALL) * detected_before.mean,
        detected_before.effective_size,
        risk * _MISSES_SHARE_OF_ALARMS,
    )
    evidence = _weigh_evidence(claim)
    verdict: Verdict = "too_little_data"
    if any(share.below_target for share in shares.values()):
        verdict = "below_target"
    elif more_misses:
        verdict = "more_misses"
    elif evidence is not None and evidence.units_needed is None:
        verdict = "consistent"
    return Finding(verdict, shares, evidence, more_misses)


def _weigh_evidence(claim: Claim) -> Evidence | None:
    each = [_evidence_on(name, claim) for name, one in claim.promised.items() if one.n]
    return min(each, key=lambda one: (-(one.units_needed or 0), one.at_least), default=None)


def _evidence_on(name: str, claim: Claim) -> Evidence:
    bound, target = claim.promised[name].lower_bound(FALSE_ALARMS), claim.promised_target(name)
    floor = _confirming_bound(target)
    units = len(set(claim.independent.of_image[claim.measure(name).image].tolist()))
    needed = None
    if bound <= floor:
        needed = round_up_to_two_digits(units * _growth_needed(claim.promised[name], target))
    return Evidence(name, bound, floor, units, needed)


def _confirming_bound(target: float) -> float:
    # From an alpha of a third on, twice alpha would rule out next to nothing.
    return round(max(1 - 2 * (1 - target), target / 2), 12)


def _growth_needed(found: Estimate, target: float) -> float:
    """How many times larger the test set must be, if the margins hold and units vary as here."""
    units = found.effective_units
    return units_to_confirm(target, found.effective_size / units, 1.5 * units) / units


def units_to_confirm(target: float, items_per_unit: float, at_least: float = 2) -> float:
    """How many units confirm sound margins, if each is worth this many independent items."""
    units, floor = max(at_least, 2), _confirming_bound(target)
    while True:
        variance = target * (1 - target) / (units * items_per_unit)
        unlucky = max(target - _POWER_DEVIATIONS * math.sqrt(variance), 0)
        if Estimate(unlucky, 1, units, variance).lower_bound(FALSE_ALARMS) > floor:
            return units
        units *= 1.1


def round_up_to_two_digits(count: float) -> int:
    step: int = 10 ** max(math.floor(math.log10(count)) - 1, 0)
    return math.ceil(count / step) * step
