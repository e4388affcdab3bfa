"""The guarantee in one sentence, with what it rests on."""

from typing import Literal

from msgspec import Struct

from cpb.conformal.calibration import Calibration, unit_noun
from cpb.settings import Settings
from cpb.text import percent
from cpb.units import Units


class Guarantee(Struct):
    sentence: str
    assumption: str
    basis: Literal["theorem", "approximate"]
    caveat: str | None
    unit: str
    within_videos: bool  # the frames of known videos were taken as independent
    n: int  # the pairs or images behind the quantile
    units: int
    effective_units: float
    fitted_on: int  # other pairs or images, which chose the shape or the threshold


def guarantee(calibration: Calibration, units: Units, settings: Settings) -> Guarantee:
    sample = calibration.samples[0]
    proven = settings.delta is not None or all(s.equal_units for s in calibration.samples)
    noun = unit_noun(units, settings)
    videos = [video for video in units.images.videos if video]
    within_videos = not units.labels and len(set(videos)) < len(videos)
    plural = "boxes" if noun == "box" else f"{noun}s"
    assumption = f"New {plural} and the calibration {plural} are independent draws from one source"
    if within_videos:
        assumption += ", so the claim is about more frames from these same videos, not new videos"
    return Guarantee(
        _sentence(settings, calibration, noun, proven),
        assumption + ".",
        "theorem" if proven and not calibration.caveat else "approximate",
        calibration.caveat,
        units.name,
        within_videos,
        sample.n,
        sample.units,
        sample.effective_units,
        calibration.fitted_on,
    )


def _sentence(settings: Settings, calibration: Calibration, noun: str, proven: bool) -> str:
    share = percent(1 - settings.alpha)
    threshold = f"{calibration.score_threshold:g}"
    scopes = []
    if settings.by:
        kind = "class" if settings.by == "class" else "size band"
        scopes.append(f"any one {kind} or pool that has its own margin")
    if settings.level == "coordinate":
        scopes.append("any one side")
    clauses = [f"for {' and '.join(scopes)}"] if scopes else []
    if settings.delta is None:
        clauses.append("on average over calibration sets")
    else:
        clauses.append(f"for {percent(1 - settings.delta)} of calibration sets")
    # The theorems weigh units equally, and a new unit may be larger than any seen so far.
    is_item = noun == ("image" if settings.counts_misses else "box")
    if proven and not is_item:
        clauses.append(f"and counting each {noun} equally")
    opening = ", ".join(clauses)
    opening = opening[0].upper() + opening[1:]
    detected = f"the objects detected (score {threshold} or more, IoU {settings.iou:g} or more)"
    union = f"inside the union of the conformal boxes of their class (score {threshold} or more)"
    unseen = "objects that the detector missed are not covered"
    if settings.level == "coordinate":
        claim = f"that side of the conformal box holds for at least {share} of {detected}"
        limit = f"whole boxes hold less often, and {unseen}"
    elif settings.level == "box":
        claim = f"at least {share} of {detected} lie wholly inside their conformal box"
        claim += " and wholly contain its inner box" if settings.inner else ""
        limit = unseen
    elif settings.level == "image":
        most = f"at least {percent(1 - settings.beta)}" if settings.beta else "all"
        claim = f"in at least {share} of the images with objects, {most} of the objects, "
        claim += f"missed ones included, lie {union}"
        limit = "no single object or image is sure to be covered"
    else:
        claim = (
            f"a mean of at least {share} of an image's objects, missed ones included, lie {union}"
        )
        limit = "a single image may fall far short"
    if settings.clip:
        claim += ", as far as they are inside the image"
    return f"{opening}, {claim}; {limit}."
