"""What every level hands back, and its refusal when the data is too little."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from cpb.conformal.quantile import Sample, exact, least_that_works, units_needed
from cpb.conformal.rule import Quantiles, Rule
from cpb.errors import UnsupportedError
from cpb.settings import Settings
from cpb.text import counted
from cpb.units import Units


@dataclass(frozen=True)
class Calibration:
    rule: Rule
    samples: list[Sample]  # the data behind each group's quantile
    fitted_on: int  # the pairs or images that chose the shape or threshold, and no quantile
    score_threshold: float
    at_alpha: Callable[[float], list[Quantiles] | None]  # the groups' quantiles at another risk


def risks(alpha: float, delta: float | None, tests: int) -> tuple[Fraction, float | None]:
    """Bonferroni's share of each risk for one of several quantiles."""
    return exact(alpha) / tests, None if delta is None else delta / tests


def require_support(
    sample: Sample, items: str, units: Units, settings: Settings, tests: int = 1
) -> None:
    """Refuse unless `sample` is large enough for a finite margin."""
    if sample.supports(*risks(settings.alpha, settings.delta, tests)):
        return
    asked = f"alpha {settings.alpha:g}"
    asked += f" and delta {settings.delta:g}" if settings.delta else ""
    noun = "image" if units.name == "box" and settings.counts_misses else units.noun
    held = counted(sample.n, items)
    if noun not in (items, "box"):
        held += f" in {counted(sample.units, noun)}"
    if not sample.equal_units:
        held += f", worth {sample.effective_units:.1f} of equal size"
    needed = counted(units_needed(*risks(settings.alpha, settings.delta, tests)), noun)
    remedies = ["label more data"]
    alpha = least_that_works(lambda a: sample.supports(*risks(a, settings.delta, tests)))
    if alpha is not None:
        remedies.append(f"use --alpha {alpha:g} or more")
    if tests > 1:
        remedies.append("use --correction max, which needs less")
    if units.labels:
        remedies.append(
            f"use --unit image (the claim is then only about more frames from these same {noun}s)"
        )
    raise UnsupportedError(
        f"Too little data for {asked}: it needs at least {needed}, and there "
        f"{'is' if sample.n == 1 else 'are'} {held}. You can {'; or '.join(remedies)}."
    )
