"""Refusing a guarantee that the data cannot support, with remedies that are known to work."""

from collections.abc import Callable
from dataclasses import replace

from cpb.conformal.quantile import exact, least_that_works
from cpb.data.units import Units
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.errors import UnsupportedError
from cpb.support.text import counted, percent

# Whether a calibration with other units and settings would succeed.
Works = Callable[[Units, GuaranteeSettings], bool]


def too_few_units(
    found: int, needed: int, noun: str, units: Units, settings: GuaranteeSettings, works: Works
) -> UnsupportedError:
    """`noun` names a unit that counts, as in "video with detected objects"."""
    asked = f"{percent(float(1 - exact(settings.alpha)))} coverage"
    asked += f" with --delta {settings.delta:g}" if settings.delta else ""
    kind, _, condition = noun.partition(" with ")
    cause = (
        f"Too little data: {asked} needs {counted(needed, kind)} with {condition}, and you have "
        f"{found:,}. Label {needed - found:,} more."
    )
    if units.were_found:
        cause += f" (The labels and file names show that the images come in {units.noun}s.)"
    return refusal(cause, supported_options(units, settings, works))


def supported_options(units: Units, settings: GuaranteeSettings, works: Works) -> list[str]:
    """Changes of the settings that work, those that give up the least first."""
    options = []
    if settings.correction == "bonferroni" and works(units, replace(settings, correction="max")):
        options.append("--correction max: the same guarantee, from less data")
    if settings.delta and works(units, replace(settings, delta=None)):
        options.append("no --delta: the coverage holds on average over calibration sets")
    if alpha := least_alpha(units, settings, works):
        options.append(f"--alpha {alpha:g}: a coverage of {percent(float(1 - exact(alpha)))}")
    if units.labels:
        by_image = units.chosen("image")
        is_enough = works(by_image, settings)
        if is_enough or (alpha := least_alpha(by_image, settings, works)):
            option = "--unit image" if is_enough else f"--unit image --alpha {alpha:g}"
            options.append(f"{option}: a claim about these same {units.noun}s only, not new ones")
    return options


def least_alpha(units: Units, settings: GuaranteeSettings, works: Works) -> float | None:
    return least_that_works(
        lambda alpha: alpha > settings.alpha and works(units, replace(settings, alpha=alpha))
    )


def refusal(cause: str, options: list[str]) -> UnsupportedError:
    lines = [f"{cause} This data does support, best first:" if options else cause, *options]
    return UnsupportedError("\n  ".join(lines))
