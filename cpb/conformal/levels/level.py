"""What a level is: its scores and their quantile, what it promises, and how that is judged."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from cpb.conformal.cost import BoxCost
from cpb.conformal.coverage import Coverage, Measure
from cpb.conformal.estimates import Estimate
from cpb.conformal.quantile import Sample
from cpb.conformal.rule import Quantiles, Rule
from cpb.data.units import Units
from cpb.matching.labelled import Labelled
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats


@dataclass(frozen=True)
class Calibration:
    rule: Rule
    sample: Sample  # the data behind the quantile
    images: int  # how many pictures that data is from
    fitted_on: int  # the pairs or images that chose the shape or threshold, and no quantile
    score_threshold: float
    at_alpha: Callable[[float], list[Quantiles] | None]  # the groups' quantiles at another risk
    # The share of objects that were detected, where the promise is about those alone.
    detected: Estimate | None = None
    chance: Fraction | None = None  # with --per-unit: that a new unit has the coverage


class Wording(NamedTuple):
    """A level's part of the guarantee's sentence."""

    promise: str
    limit: str
    scope: str | None = None  # what the promise holds for one at a time, as in "any one side"


class Level(ABC):
    item: str  # what gets a score: "pair" or "image"
    splits: int  # how many calibrations `compare` can afford

    @abstractmethod
    def calibrate(
        self, labelled: Labelled, units: Units, settings: GuaranteeSettings
    ) -> Calibration:
        """`labelled` holds every detection that may take part."""

    @abstractmethod
    def promised(self, settings: GuaranteeSettings) -> tuple[str, ...]:
        """The measures that have a guarantee."""

    @abstractmethod
    def wording(self, settings: GuaranteeSettings, share: str, unit: str | None) -> Wording:
        """`share` is the promised one, and `unit` names a group of items, if they form any."""

    @abstractmethod
    def image_nonconformity(self, coverage: Coverage) -> Floats:
        """For each image with objects: how far its score is above the quantile."""

    @abstractmethod
    def units_needed(self, settings: GuaranteeSettings) -> int:
        """The fewest units that a calibration can do with."""

    def measure(self, coverage: Coverage, name: str) -> Measure:
        """A level with a measure of its own adds it here."""
        return coverage.measure(name)

    def cost(self, coverage: Coverage, threshold: float) -> BoxCost | None:
        """What the boxes cost, where excess area does not tell."""
        return None

    def unit_noun(self, units: Units) -> str:
        """No unit is smaller than the level's item."""
        return "image" if units.name == "box" and self.item == "image" else units.noun
