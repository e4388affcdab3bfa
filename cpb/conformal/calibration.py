"""What every level hands back, and its refusal when the data is too little."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from msgspec.structs import replace

from cpb.conformal.quantile import Sample, exact, least_that_works, units_needed
from cpb.conformal.rule import Quantiles, Rule
from cpb.errors import UnsupportedError
from cpb.settings import Settings
from cpb.text import counted
from cpb.units import Units

# Whether a calibration with other settings would succeed. No refusal advises what would not.
Works = Callable[[Settings], bool]


@dataclass(frozen=True)
class Calibration:
    rule: Rule
    samples: list[Sample]  # the data behind each group's quantile
    fitted_on: int  # the pairs or images that chose the shape or threshold, and no quantile
    score_threshold: float
    at_alpha: Callable[[float], list[Quantiles] | None]  # the groups' quantiles at another risk
    caveat: str | None  # why the theorem does not settle the matter for this data


def risks(alpha: float, delta: float | None, tests: int) -> tuple[Fraction, float | None]:
    """Bonferroni's share of each risk for one of several quantiles."""
    return exact(alpha) / tests, None if delta is None else delta / tests


def unit_noun(units: Units, settings: Settings) -> str:
    """A level that judges whole images has no smaller unit than the image."""
    return "image" if units.name == "box" and settings.counts_misses else units.noun


def least_alpha(settings: Settings, works: Works) -> float | None:
    return least_that_works(lambda a: a > settings.alpha and works(replace(settings, alpha=a)))


def require_support(
    sample: Sample, units: Units, settings: Settings, works: Works, tests: int = 1
) -> None:
    """Refuse unless `sample` is large enough for a finite margin."""
    if sample.supports(*risks(settings.alpha, settings.delta, tests)):
        return
    asked = f"alpha {settings.alpha:g}"
    asked += f" and delta {settings.delta:g}" if settings.delta else ""
    items = "image" if settings.counts_misses else "pair"
    noun = unit_noun(units, settings)
    held = counted(sample.n, items) + " with objects" * settings.counts_misses
    if noun not in (items, "box"):
        held += f" in {counted(sample.units, noun)}"
    if not sample.equal_units:
        held += f", worth {sample.effective_units:.1f} of equal size"
    needed = counted(units_needed(*risks(settings.alpha, settings.delta, tests)), noun)

    remedies = ["label more data"]
    if alpha := least_alpha(settings, works):
        remedies.append(f"use --alpha {alpha:g} or more")
    if tests > 1 and works(replace(settings, correction="max")):
        remedies.append("use --correction max, which needs less")
    if units.labels:
        by_image = replace(settings, unit="image")
        alpha = settings.alpha if works(by_image) else least_alpha(by_image, works)
        if alpha:
            remedies.append(
                f"use --unit image{f' --alpha {alpha:g}' * (alpha > settings.alpha)} (the claim "
                f"is then only about more frames from these same {noun}s)"
            )
    raise UnsupportedError(
        f"Too little data for {asked}: it needs at least {needed}, and there "
        f"{'is' if sample.n == 1 else 'are'} {held}. You can {'; or '.join(remedies)}."
    )
