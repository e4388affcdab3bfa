"""The one settings type behind the flags, the YAML, the margin file and the Python API."""

import math
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, field

from cpb.errors import UsageError

Level = Literal["coordinate", "box", "image", "recall"]
Method = Literal["adaptive", "additive", "multiplicative"]
Correction = Literal["bonferroni", "max"]
Matcher = Literal["hungarian", "greedy"]
BoxFormat = Literal["xywh", "xyxy", "cxcywh", "yxyx", "yxhw"]
Detail = Literal["classes", "bins", "position", "localisation"]
Risk = Annotated[float, Meta(gt=0, lt=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1)]
Bins = Annotated[int, Meta(ge=1, le=1000)]

DEFAULT_THRESHOLD = 0.5


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every setting. `cpb.cli.help` describes each, and `COMMAND_KEYS` says who reads it."""

    box_format: BoxFormat | None = None
    normalised: bool = False
    class_offset: int | None = None
    dt_classes: tuple[str, ...] = ()
    dt_index: str | None = None
    image_ids: Literal["ids", "stems"] | None = None
    image_size: tuple[Positive, Positive] | None = None

    score_threshold: float | None = None
    iou: Annotated[float, Meta(gt=0, le=1)] = 0.5
    matcher: Matcher = "hungarian"
    classes: tuple[str, ...] = ()
    merge: dict[str, tuple[str, ...]] = field(default_factory=dict)

    alpha: Risk = 0.1
    level: Level = "box"
    method: Method = "adaptive"
    correction: Correction = "bonferroni"
    beta: Annotated[float, Meta(ge=0, lt=1)] = 0.25
    unit: str | None = None
    by: Literal["class", "size"] | None = None
    size_bands: tuple[Positive, ...] = (32.0, 96.0)
    delta: Risk | None = None
    inner: bool = False
    clip: bool = False
    scores: Literal["isotonic", "platt"] | None = None
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    confidence_floor: Share = 0.3
    confidence_iou: Annotated[float, Meta(ge=0, lt=1)] = 0.5
    confidence_matcher: Matcher = "greedy"
    confidence_cap: Count | None = None
    confidence_bins: Bins = 10
    confidence_least_count: Count = 1
    confidence: tuple[Detail, ...] = ()
    position_bins: Bins = 5
    position_least_count: Count = 8
    laece_bins: Bins = 25

    slice: tuple[str, ...] = ()
    worst: Annotated[int, Meta(ge=0)] = 0
    ap: bool = False
    min_coverage: Share | None = None
    max_excess_area: float | None = None

    keep_rest: bool = False
    calibration_share: Risk = 0.5
    alphas: tuple[Risk, ...] = ()
    methods: tuple[Method, ...] = ()
    splits: Annotated[int, Meta(ge=2)] | None = None

    def __post_init__(self) -> None:
        for key in ("score_threshold", "max_excess_area", "size_bands", "image_size"):
            value = getattr(self, key) or ()
            if not all(map(math.isfinite, value if isinstance(value, tuple) else [value])):
                raise UsageError(f"{flag(key)} is {value}: give finite numbers.")
        if list(self.size_bands) != sorted(set(self.size_bands)):
            raise UsageError("--size-bands must rise, as in 32,96.")

    @property
    def counts_misses(self) -> bool:
        return self.level in ("image", "recall")

    @property
    def threshold(self) -> float:
        """The lowest score that can take part; minus infinity while it is still to be chosen."""
        if self.score_threshold is not None:
            return self.score_threshold
        return -math.inf if self.counts_misses else DEFAULT_THRESHOLD

    def only(self, keys: tuple[str, ...]) -> dict[str, Any]:
        return {key: getattr(self, key) for key in keys}

    def why_meaningless(self, key: str, command: str = "calibrate") -> str | None:
        """Why setting `key` would change nothing beside the other settings, if that is so."""
        methods = (self.methods or get_args(Method)) if command == "compare" else (self.method,)
        if key in ("correction", "inner") and self.level != "box":
            return f"it is for level box, and the level is {self.level}"
        if key == "correction" and set(methods) == {"adaptive"}:
            return "it is for --method additive or multiplicative, and the method is adaptive"
        if key == "by" and self.counts_misses:
            return f"it is for levels coordinate and box, and the level is {self.level}"
        return None

    def why_unused(self, key: str, command: str) -> str | None:
        """Why `key`, which tunes an optional feature, has nothing to tune in this command.

        That is a mistake in a flag, but not in a config file, which serves other commands too.
        """
        if key.startswith("position_") and "position" not in self.confidence:
            return "it is for --confidence position, which is not given"
        if key == "laece_bins" and "localisation" not in self.confidence:
            return "it is for --confidence localisation, which is not given"
        if command == "compare" and key == "beta" and not self.counts_misses:
            return f"it is for levels image and recall, and the level is {self.level}"
        if command != "calibrate":
            return None
        if key == "beta" and self.level != "image":
            return f"it is for level image, and the level is {self.level}"
        if key == "size_bands" and self.by != "size":
            return "it is for --by size, or for the tables of `cpb evaluate`"
        if key in OUTCOMES and self.scores is None:
            return "it is for --scores, or for the metrics of `cpb evaluate`"
        return None


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


READING = (
    *("box_format", "normalised", "class_offset", "dt_classes"),
    *("dt_index", "image_ids", "image_size"),
)
MATCHING = ("score_threshold", "iou", "matcher", "classes", "merge")
GUARANTEE = (
    *("alpha", "level", "method", "correction", "beta", "unit", "by", "size_bands"),
    *("delta", "inner", "clip", "seed"),
)
OUTCOMES = ("confidence_floor", "confidence_iou", "confidence_matcher", "confidence_cap")
CONFIDENCE = (
    *OUTCOMES,
    *("confidence_bins", "confidence_least_count", "confidence"),
    *("position_bins", "position_least_count", "laece_bins"),
)
JUDGING = (*MATCHING, "beta", "unit", "size_bands", "seed", "slice", "ap", *CONFIDENCE)

COMMAND_KEYS: dict[str, tuple[str, ...]] = {
    "match": (*MATCHING, *READING),
    "calibrate": (*GUARANTEE, "scores", *MATCHING, *OUTCOMES, *READING),
    "apply": ("keep_rest", *READING),
    "evaluate": ("min_coverage", "max_excess_area", "worst", *JUDGING, *READING),
    "split": ("calibration_share", "unit", "seed", *READING),
    "compare": (
        *("alphas", "methods", "splits", "calibration_share"),
        *(key for key in GUARANTEE if key not in ("alpha", "method")),
        *(*MATCHING, *READING),
    ),
    "drift": READING,
    "report": (*JUDGING, *READING),
}
