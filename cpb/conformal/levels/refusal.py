"""Refusing a guarantee that the data cannot support, with remedies that are known to work."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from cpb.conformal.quantile import least_that_works, target_of
from cpb.data.units import Units
from cpb.settings.commands import why_meaningless
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.errors import UnsupportedError
from cpb.support.text import counted, percent

# Whether a calibration with other units and settings would succeed.
Works = Callable[[Units, GuaranteeSettings], bool]


class Refusal(UnsupportedError):
    """Too little data, with `options` that it does support. `least_alpha` is one of them."""

    def __init__(
        self, cause: str, options: Sequence[str] = (), least_alpha: float | None = None
    ) -> None:
        super().__init__(cause, options, least_alpha)
        self.cause, self.options, self.least_alpha = cause, options, least_alpha

    def __str__(self) -> str:
        opening = f"{self.cause} This data does support, best first:"
        return "\n  ".join([opening, *self.options]) if self.options else self.cause


def too_few_units(
    found: int, needed: int, noun: str, units: Units, settings: GuaranteeSettings, works: Works
) -> Refusal:
    """`noun` names a unit that counts, as in "video with a detected object"."""
    asked = "--per-unit" if settings.per_unit else f"{percent(target_of(settings.alpha))} coverage"
    asked += f" with --delta {settings.delta:g}" if settings.delta else ""
    kind, _, condition = noun.partition(" with ")
    cause = (
        f"Too little data: {asked} needs {counted(needed, kind)} with {condition}, and you have "
        f"{found:,}. Label {needed - found:,} more."
    )
    if units.were_found:
        cause += f" (The labels and file names show that the images come in {units.noun}s.)"
    return refusal(cause, [], found, units, settings, works)


def refusal(
    cause: str,
    own_options: list[str],
    count: int,
    units: Units,
    settings: GuaranteeSettings,
    works: Works,
) -> Refusal:
    """`cause`, and changes of the settings that work, those that give up the least first.

    `count` units take part.
    """
    options, alpha = list(own_options), _least_alpha(units, settings, works)
    if settings.correction == "bonferroni" and works(units, replace(settings, correction="max")):
        options.append("--correction max: the same guarantee, from less data")
    if settings.delta and works(units, replace(settings, delta=None)):
        options.append("no --delta: the same coverage, with less certainty")
    if not units.are_small and not settings.per_unit:
        options += _per_unit_option(count, units, settings, works)
    if alpha:
        options.append(f"--alpha {alpha:g}: a coverage of {percent(target_of(alpha))}")
    if units.labels:
        options += _by_image_option(units, settings, works)
    return Refusal(cause, options, alpha)


def _per_unit_option(
    count: int, units: Units, settings: GuaranteeSettings, works: Works
) -> list[str]:
    asked, option = replace(settings, per_unit=True), "--per-unit"
    # Four quantiles would each take a share of the small chance that a few units leave.
    if why_meaningless(settings, "correction") is None and settings.correction != "max":
        asked, option = replace(asked, correction="max"), "--per-unit --correction max"
    target = percent(target_of(settings.alpha))
    chance = percent(target_of(settings.delta)) if settings.delta else f"{count} in {count + 1}"
    promise = f"{target} within a new {units.noun}, with a chance of up to {chance}"
    return [f"{option}: {promise}"] if works(units, asked) else []


def _by_image_option(units: Units, settings: GuaranteeSettings, works: Works) -> list[str]:
    by_image, option = units.chosen("image"), "--unit image"
    if not works(by_image, settings):
        if (alpha := _least_alpha(by_image, settings, works)) is None:
            return []
        option += f" --alpha {alpha:g}"
    return [f"{option}: a claim about these same {units.noun}s only, not new ones"]


def _least_alpha(units: Units, settings: GuaranteeSettings, works: Works) -> float | None:
    return least_that_works(
        lambda alpha: alpha > settings.alpha and works(units, replace(settings, alpha=alpha))
    )
