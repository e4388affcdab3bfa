import logging
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec.structs import asdict

from cpb.api.margins import Margins
from cpb.api.refusals import noting_left_out
from cpb.conformal import margins as core
from cpb.conformal.calibration import calibrate_margins
from cpb.conformal.levels.refusal import Refusal
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.cross_validation import CrossValidation, cross_validate
from cpb.evaluation.threshold import LOWEST_ADVISED, ThresholdAdvice, advise_threshold
from cpb.io import matches_file
from cpb.io.inputs import Input, path_of
from cpb.io.joining.loading import load
from cpb.io.provenance import recording_provenance
from cpb.matching.matches import Matches
from cpb.matching.scenes import find_units
from cpb.render.blocks import Block, blocks_of
from cpb.render.cross_validation import cross_validation_blocks, threshold_note
from cpb.render.margins import basis_note, guarantee_notes, margin_details, typical_growth
from cpb.settings.combined import Settings
from cpb.settings.commands import MATCHING, READING
from cpb.settings.config import resolve
from cpb.settings.coverage import with_coverage
from cpb.support import files
from cpb.support.errors import UnsupportedError, UsageError
from cpb.support.paths import PathLike
from cpb.support.text import percent

log = logging.getLogger("cpb")

# Reading the low scores only for advice would slow down a larger file by a third.
_MOST_BYTES_FOR_ADVICE = 100_000_000


class Calibrated(Margins):
    """Margins, with what `calibrate` learnt beside them. The margin file does not keep that."""

    better_threshold: ThresholdAdvice | None = None
    cross_validation: CrossValidation | None = None


@blocks_of.register
def _blocks(result: Calibrated) -> list[Block]:
    blocks: list[Block] = [typical_growth(result), *guarantee_notes(result)]
    if result.better_threshold:
        blocks.append(threshold_note(result.better_threshold))
    if result.cross_validation:
        blocks += cross_validation_blocks(result.cross_validation)
    return [*blocks, *margin_details(result), basis_note(result)]


def calibrate(
    gt: Input = None,
    dt: Input = None,
    output: PathLike | None = None,
    *,
    matches: PathLike | None = None,
    report: PathLike | None = None,
    images: PathLike | None = None,
    command: str | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Calibrated:
    """Calibrate on `gt` and `dt`, or on a `matches` file. Writes the margin file to `output`.

    With `report`, it also cross-validates and writes that page, on the photographs in `images`.
    `command` is shown there as the way to make it again.
    """
    if (gt is None) != (dt is None) or (gt is None) == (matches is None):
        raise UsageError("Give both --gt and --dt, or else --matches alone.")
    if report is None and (images or options.get("slice")):
        raise UsageError("--images and --slice are for the page of --report, which is not given.")
    inputs = {"Ground truth": gt, "Detections": dt, "Matches": matches, "Config": config}
    paired = None
    if matches is None:
        settings = with_coverage(*resolve("calibrate", options, config), options)
        inputs["Index"] = settings.dt_index
        files.protect_all(map(path_of, inputs.values()), [output, report])
        data = load(gt, dt, settings, _lowest_score_to_read(dt, settings, report is not None))
    else:
        files.protect_all([matches, config], [output, report])
        data, settings, paired = _read_matches(matches, options, config)

    if settings.alpha > 0.5:
        log.warning(
            f"--alpha is the share that may stay uncovered. To cover {percent(settings.alpha)}, "
            f"give --coverage {percent(settings.alpha)}."
        )
    advice = advise_threshold(data, settings) if _takes_default_threshold(settings) else None
    notes = [threshold_note(advice)] if advice else []
    with noting_left_out(lambda: data.above(settings.threshold).left_out, notes):
        units = find_units(data.images, data.objects, settings.unit)
        with recording_provenance(_data_inputs(inputs), data) as provenance:
            margins = _calibrate_or_advise(data, settings, units, paired, advice)
            margins.provenance = provenance(margins.settings.threshold)
        result = Calibrated(**asdict(margins), better_threshold=advice)
        if output is not None:
            result.save(output)
        if report is not None:
            from cpb.api.pages import write_cross_validation_page

            held_out = cross_validate(data, units, settings, result)
            result.cross_validation = held_out.result
            named = [(role, given) for role, given in inputs.items() if given is not None]
            named += [("Margins", output)] if output else []
            write_cross_validation_page(
                held_out, data, units, result, notes, named, report, images, command
            )
    return result


def _calibrate_or_advise(
    data: Dataset,
    settings: Settings,
    units: Units,
    paired: Matches | None,
    advice: ThresholdAdvice | None,
) -> core.Margins:
    """A refusal lists the better threshold first, if that makes the data enough."""
    try:
        return calibrate_margins(data, settings, units, paired)
    except Refusal as refusal:
        if advice is not None:
            lower = advice.better.score_threshold
            with suppress(UnsupportedError):
                calibrate_margins(data, replace(settings, score_threshold=lower), units)
                option = f"--score-threshold {lower:g}: the same coverage, of more objects"
                refusal.options = [option, *refusal.options]
        raise


def _data_inputs(inputs: dict[str, Input]) -> dict[str, Input]:
    """A config file is left out, since the margin file holds the settings themselves."""
    return {role.lower(): given for role, given in inputs.items() if role != "Config"}


def _takes_default_threshold(settings: Settings) -> bool:
    return settings.score_threshold is None and not settings.chooses_threshold


def _lowest_score_to_read(dt: Input, settings: Settings, for_report: bool) -> float:
    if settings.scores:
        return -math.inf
    path = path_of(dt)
    is_large = path is not None and path.is_file() and path.stat().st_size > _MOST_BYTES_FOR_ADVICE
    floors = [settings.threshold]
    floors += [settings.confidence_floor] if for_report else []
    floors += [LOWEST_ADVISED] if _takes_default_threshold(settings) and not is_large else []
    return min(floors)


def _read_matches(
    path: PathLike, options: dict[str, Any], config: PathLike | None
) -> tuple[Dataset, Settings, Matches | None]:
    """The data, the settings, and the file's pairs if they are still the right ones."""
    paired, made_with = matches_file.load(path)
    fixed = tuple(key for key in MATCHING + READING if key != "score_threshold")
    resolved = resolve("calibrate", options, config, made_with.only(fixed), fixed)
    settings = with_coverage(*resolved, options)
    if settings.label_alpha or settings.features:
        raise UsageError(
            "--label-alpha and --features need more than a matches file holds. Give --gt and --dt."
        )
    if _takes_default_threshold(settings):
        settings = replace(settings, score_threshold=made_with.threshold)
    needs_lower = settings.threshold < made_with.threshold
    if settings.scores or (needs_lower and paired.data.left_out["below_threshold"]):
        remedy = "" if settings.scores else f", or use --score-threshold {made_with.threshold:g}"
        raise UnsupportedError(
            f"This calibration needs more than {path} holds, which is the matches at a score of "
            f"{made_with.threshold:g} or more. Give --gt and --dt instead{remedy}."
        )
    return paired.data, settings, paired if settings.threshold <= made_with.threshold else None
