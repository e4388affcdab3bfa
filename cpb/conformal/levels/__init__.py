"""The levels by name."""

from cpb.conformal.levels.images import ImageLevel, RecallLevel
from cpb.conformal.levels.level import Level
from cpb.conformal.levels.pairs import BoxLevel, CoordinateLevel
from cpb.conformal.levels.pixel import PixelLevel

LEVELS: dict[str, Level] = {
    "coordinate": CoordinateLevel(),
    "box": BoxLevel(),
    "image": ImageLevel(),
    "recall": RecallLevel(),
    "pixel": PixelLevel(),
}
