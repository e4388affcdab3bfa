"""How confidence scores are measured and recalibrated."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from cpb.settings.field import Count, Share, setting
from cpb.settings.matching import Matcher

Detail = Literal["classes", "bins", "position", "localisation"]
Bins = Annotated[int, Meta(ge=1, le=1000)]


@dataclass(frozen=True, kw_only=True)
class OutcomeSettings:
    """Which detections count, and which of them are right."""

    confidence_floor: Share = setting(0.3, "X", "Confidence metrics take raw scores from this up.")
    confidence_iou: Annotated[float, Meta(ge=0, lt=1)] = setting(
        0.5, "X", "For confidence, a detection is right from this IoU up."
    )
    confidence_matcher: Matcher = setting(
        "greedy", "NAME", "The matcher for confidence: greedy or hungarian."
    )
    confidence_cap: Count | None = setting(
        None, "N", "For confidence, only the N best detections of an image."
    )


@dataclass(frozen=True, kw_only=True)
class ConfidenceSettings(OutcomeSettings):
    confidence_bins: Bins = setting(10, "N", "The bins of D-ECE and D-UCE.")
    confidence_least_count: Count = setting(1, "N", "D-ECE drops bins with fewer detections.")
    confidence: tuple[Detail, ...] = setting(
        (),
        "A,B",
        "Show the confidence metrics, with: classes, bins, position or localisation (LaECE, LRP).",
    )
    position_bins: Bins = setting(5, "N", "The bins on each axis of the position-aware D-ECE.")
    position_least_count: Count = setting(
        8, "N", "The position-aware D-ECE drops cells with fewer detections."
    )
    laece_bins: Bins = setting(25, "N", "The bins of LaECE.")
