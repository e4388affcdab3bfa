"""Which guarantee is asked for."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from cpb.settings.field import Positive, Risk, setting
from cpb.settings.matching import MatchingSettings

LevelName = Literal["coordinate", "box", "image", "recall", "pixel"]
MethodName = Literal["adaptive", "additive", "multiplicative"]
Correction = Literal["bonferroni", "max"]

# Of the settings that only some levels take: those that each one does.
LEVEL_KEYS: dict[LevelName, tuple[str, ...]] = {
    "coordinate": ("by", "features"),
    "box": ("by", "correction", "inner", "features", "label_alpha"),
    "image": (),
    "recall": (),
    "pixel": (),
}
_LEVELS_THAT_CHOOSE_A_THRESHOLD = ("image", "recall", "pixel")


@dataclass(frozen=True, kw_only=True)
class GuaranteeSettings(MatchingSettings):
    alpha: Risk = setting(0.1, "X", "The risk: coverage is at least 1 - alpha.")
    level: LevelName = setting(
        "box",
        "NAME",
        "What is covered: coordinate (each side), box (each detected object), image (most objects "
        "in most images), recall (an image's objects on average) or pixel (an object's area on "
        "average). The last three count misses.",
    )
    method: MethodName = setting(
        "adaptive", "NAME", "adaptive (learnt), additive (pixels) or multiplicative (shares)."
    )
    correction: Correction = setting(
        "bonferroni", "NAME", "bonferroni or max, for additive and multiplicative at level box."
    )
    beta: Annotated[float, Meta(ge=0, lt=1)] = setting(
        0.25,
        "X",
        "For level image, and its row in evaluations: the share of an image's objects that may "
        "stay uncovered.",
    )
    unit: str | None = setting(
        None,
        "NAME",
        "One independent draw: box, image, video or any image field. Default: the videos or scenes "
        "that the truth names or shows, else image.",
    )
    by: Literal["class", "size"] | None = setting(
        None, "NAME", "Separate margins for each class or size band: class or size."
    )
    size_bands: tuple[Positive, ...] = setting(
        (32.0, 96.0), "A,B", "Edges of the size bands, as predicted heights in pixels."
    )
    delta: Risk | None = setting(
        None,
        "X",
        "Hold for all but this share of calibration sets (with --per-unit: of new units).",
    )
    per_unit: bool = setting(
        False,
        None,
        "The coverage holds within a new video (or other unit), with a chance of 1 - delta. Works "
        "from a few videos.",
    )
    label_alpha: Risk | None = setting(
        None,
        "X",
        "Pair boxes whatever their class, and give each a set of classes that misses the true one "
        "at most this often.",
    )
    features: tuple[str, ...] = setting(
        (), "A,B", "Numeric fields of the detections, such as a variance, to learn margins from."
    )
    inner: bool = setting(False, None, "Also give a box that lies inside the object.")
    clip: bool = setting(
        False, None, "Keep boxes inside the image, and cover only the part of an object that is."
    )
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = setting(
        0, "N", "The seed of every random choice."
    )

    @property
    def chooses_threshold(self) -> bool:
        return self.level in _LEVELS_THAT_CHOOSE_A_THRESHOLD
