"""The guarantee in one sentence, with what it rests on."""

import math
from fractions import Fraction
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cpb.conformal.levels.level import Calibration, Level
from cpb.conformal.quantile import target_of
from cpb.conformal.tracking import Tracking, full_batch_size
from cpb.data.units import Units
from cpb.settings.field import Count, Positive, Risk
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.text import counted, percent, plural

_INSIDE_THE_IMAGE = "as far as they are inside the image"
_SHARED_IMAGES = (
    "--unit box takes boxes that share an image as independent. They are not, so on few images "
    "the coverage falls short. Leave --unit out for a theorem."
)


class Guarantee(Struct):
    sentence: str
    assumption: str
    basis: Literal["theorem", "approximate"]
    caveat: str | None  # why it is approximate
    unit: str
    within_videos: bool  # the images of known videos or scenes were taken as independent
    n: Count  # the pairs or images behind the quantile
    units: Count
    effective_units: Positive
    fitted_on: int  # other pairs or images, which chose the shape or the threshold
    weighs_units_equally: bool  # and not boxes or images, in the share that is promised
    units_were_found: bool = False  # from the labels and file names
    chance: Risk | None = None  # with --per-unit: that a new unit has the coverage
    is_long_run: bool = False  # about the batches that `cpb update` counts, not about new units


def state_guarantee(
    level: Level, calibration: Calibration, units: Units, settings: GuaranteeSettings
) -> Guarantee:
    sample, noun = calibration.sample, level.unit_noun(units)
    is_proven = noun != "box" or calibration.images == sample.n
    shared = units.overridden
    if shared is not None and shared.count == len(units.images):
        shared = None
    return Guarantee(
        _sentence(level, settings, noun, shared, calibration.chance),
        f"New {plural(noun)} and the calibration's are independent draws from one source.",
        "theorem" if is_proven else "approximate",
        None if is_proven else _SHARED_IMAGES,
        units.name,
        shared is not None,
        sample.n,
        sample.units,
        sample.effective_units,
        calibration.fitted_on,
        True,
        units.were_found,
        None if calibration.chance is None else float(calibration.chance),
    )


def state_long_run_guarantee(
    calibrated: Guarantee, level: Level, tracking: Tracking, settings: GuaranteeSettings
) -> Guarantee:
    """What takes the place of the calibration's guarantee once margins are updated."""
    target = target_of(settings.alpha)
    wording = level.wording(settings, percent(target), None)
    clauses = ["In the long run of labelled batches, whatever the data"]
    clauses += [f"for {wording.scope}"] if wording.scope else []
    clauses.append(wording.promise)
    clauses += [_INSIDE_THE_IMAGE] if settings.clip else []
    least = math.floor(1000 * (target - tracking.largest_shortfall)) / 1000
    bound = f"the theorem's bound is {least:.1%}" if least > 0 else "it is too early for a bound"
    return replace(
        calibrated,
        sentence=(
            f"{', '.join(clauses)}; nothing is promised for any one batch or period, and "
            f"{wording.limit}. After {counted(tracking.updates, 'update')}, the coverage so far "
            f"is {tracking.coverage:.1%}, and {bound}."
        ),
        assumption=(
            "Updates go on, and the detector's errors stay bounded. Each batch is judged by the "
            "margins just before its update, and weighs by its detected objects, up to "
            f"{full_batch_size(settings.alpha):,}. Images without labels share in the promise "
            "only as far as the labelled ones are a fair and recent sample of them."
        ),
        basis="theorem",
        caveat=None,
        weighs_units_equally=False,
        is_long_run=True,
    )


def _sentence(
    level: Level,
    settings: GuaranteeSettings,
    noun: str,
    shared: Units | None,
    chance: Fraction | None,
) -> str:
    """`shared` are the videos or scenes whose images were taken as independent."""
    groups_items = noun not in ("box", level.item)
    wording = level.wording(
        settings, percent(target_of(settings.alpha)), noun if groups_items else None
    )
    scopes = [wording.scope] if wording.scope else []
    if settings.by:
        kind = "class" if settings.by == "class" else "size band"
        scopes.insert(0, f"any one {kind} that has its own margin")
    clauses = [f"for {' and '.join(scopes)}"] if scopes else []
    if chance is not None:
        odds = f"{chance.numerator:,} in {chance.denominator:,}"
        clauses.append(
            f"with a chance of at least {percent(float(chance)) if settings.delta else odds}"
        )
    elif settings.delta is None:
        clauses.append(f"on average over calibration sets and new {plural(noun)}")
    else:
        sure = percent(target_of(settings.delta))
        clauses.append(f"for {sure} of calibration sets, on average over new {plural(noun)}")
    clauses.append(wording.promise)
    if settings.clip:
        clauses.append(_INSIDE_THE_IMAGE)
    limits = [wording.limit]
    if shared is not None:
        kind = plural(shared.noun)
        limits.append(f"this is about more images of these same {kind}, not new {kind}")
    sentence = "; ".join([", ".join(clauses), *limits])
    return f"{sentence[0].upper()}{sentence[1:]}."
