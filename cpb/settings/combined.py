"""All settings in one flat type, as flags, config files and margin files have them.

Only code that passes settings on takes `Settings`. Everything else names the group that it reads.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from cpb.settings.confidence import ConfidenceSettings
from cpb.settings.field import Risk, Share, require_finite, setting
from cpb.settings.guarantee import GuaranteeSettings, MethodName
from cpb.settings.reading import ReadingSettings
from cpb.support.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Settings(GuaranteeSettings, ReadingSettings, ConfidenceSettings):
    """The four groups, and the settings that belong to one command."""

    coverage: str | float | None = setting(
        None, "X", "The share to cover, as in 95%. The same as --alpha 0.05."
    )
    scores: Literal["isotonic", "platt"] | None = setting(
        None, "NAME", "Recalibrate confidence scores too: isotonic or platt."
    )
    keep_rest: bool = setting(
        False, None, "Keep the detections that the guarantee does not reach, with their own boxes."
    )

    slice: tuple[str, ...] = setting(
        (), "FIELD", "Also show coverage by score, or by an image or annotation field. Repeatable."
    )
    worst: Annotated[int, Meta(ge=0)] = setting(
        0, "N", "List the N objects and images that stick out furthest."
    )
    ap: bool = setting(False, None, "Also compute COCO's AP.")
    min_coverage: Share | None = setting(
        None,
        "X",
        "Exit 3 if the observed coverage, with every box counting once, is under X (1 is 100%).",
    )
    max_excess_area: float | None = setting(
        None, "X", "Exit 3 if the excess area is over X (1 is 100%)."
    )

    calibration_share: Risk = setting(0.5, "X", "The share of units to calibrate on.")
    alphas: tuple[Risk, ...] = setting((), "A,B", "The risks to try. Default: 0.3,0.1,0.05.")
    methods: tuple[MethodName, ...] = setting((), "A,B", "The methods to try. Default: all three.")
    splits: Annotated[int, Meta(ge=2)] | None = setting(
        None, "N", "How many splits. Default: 100, or 10 at the levels that count misses."
    )

    def __post_init__(self) -> None:
        for key in ("score_threshold", "max_excess_area", "size_bands", "image_size"):
            require_finite(key, getattr(self, key))
        if self.label_alpha is not None and (self.by or self.delta or self.per_unit):
            raise UsageError(
                "--label-alpha does not go with --by, --delta or --per-unit: label sets hold on "
                "average over all classes and units, so box and label would have no promise in "
                "common. Leave one of them out."
            )
        if self.label_alpha is not None and self.classes:
            raise UsageError(
                "--label-alpha does not go with --classes, which would hide the confusions with "
                "every other class. Leave --classes out; --merge can join the classes that you "
                "do not tell apart."
            )
        if rewritten := sorted({"area", "bbox", "score"}.intersection(self.features)):
            raise UsageError(
                f"--features cannot take {rewritten[0]}, which `apply` rewrites. The margins use "
                "each box and its score already; copy anything else to a field of another name."
            )
        if list(self.size_bands) != sorted(set(self.size_bands)):
            raise UsageError("--size-bands must rise, as in 32,96.")

    def only(self, keys: tuple[str, ...]) -> dict[str, Any]:
        return {key: getattr(self, key) for key in keys}
