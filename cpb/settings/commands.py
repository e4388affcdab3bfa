"""Which settings each command takes, and which of them mean nothing beside the others."""

from typing import get_args

from cpb.settings.combined import Settings
from cpb.settings.confidence import ConfidenceSettings, OutcomeSettings
from cpb.settings.field import keys_of
from cpb.settings.guarantee import LEVEL_KEYS, GuaranteeSettings, MethodName
from cpb.settings.matching import MatchingSettings
from cpb.settings.reading import ReadingSettings

READING, MATCHING = keys_of(ReadingSettings), keys_of(MatchingSettings)
GUARANTEE, OUTCOMES = keys_of(GuaranteeSettings), keys_of(OutcomeSettings)
CONFIDENCE = (*OUTCOMES, *keys_of(ConfidenceSettings))
_EVALUATING = (*MATCHING, "beta", "unit", "size_bands", "seed", "slice", "ap", *CONFIDENCE)

STORED = (*GUARANTEE, "scores", *MATCHING, *OUTCOMES, *READING)  # in a margin file

COMMAND_KEYS: dict[str, tuple[str, ...]] = {
    "match": (*MATCHING, *READING),
    "calibrate": ("coverage", *STORED, "slice"),
    "apply": ("keep_rest", *READING),
    "evaluate": ("min_coverage", "max_excess_area", "worst", *_EVALUATING, *READING),
    "split": ("calibration_share", "unit", "seed", *READING),
    "compare": (
        *("coverage", "alphas", "methods", "splits", "calibration_share"),
        *(key for key in GUARANTEE if key not in ("alpha", "method")),
        *(*MATCHING, *READING),
    ),
    "drift": READING,
    "export": ("class_offset", "dt_classes"),
    "update": READING,
    "report": (*_EVALUATING, *READING),
}


def why_meaningless(
    settings: GuaranteeSettings, key: str, command: str = "calibrate"
) -> str | None:
    """Why setting `key` would change nothing beside the other settings, if that is so."""
    levels = [level for level, keys in LEVEL_KEYS.items() if key in keys]
    if levels and settings.level not in levels:
        return f"it is for level {' or '.join(levels)}, and the level is {settings.level}"
    methods: tuple[str, ...] = (settings.method,)
    if command == "compare" and isinstance(settings, Settings):
        methods = settings.methods
    if key == "correction" and set(methods or get_args(MethodName)) == {"adaptive"}:
        return "it is for --method additive or multiplicative, and the method is adaptive"
    if key == "features" and "adaptive" not in (methods or get_args(MethodName)):
        return "only --method adaptive learns from fields"
    if key == "per_unit" and (settings.unit or "").strip().lower() == "box":
        return "a single box is either covered or not, so it needs a larger --unit"
    return None


def why_unused(settings: Settings, key: str, command: str) -> str | None:
    """Why `key`, which tunes an optional feature, has nothing to tune in this command.

    That is a mistake in a flag, but not in a config file, which serves other commands too.
    """
    if key.startswith("position_") and "position" not in settings.confidence:
        return "it is for --confidence position, which is not given"
    if key == "laece_bins" and "localisation" not in settings.confidence:
        return "it is for --confidence localisation, which is not given"
    if command == "compare" and key == "beta" and not settings.chooses_threshold:
        return f"it is for the levels that count misses, and the level is {settings.level}"
    return None
