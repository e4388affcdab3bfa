import math
from typing import Any

from msgspec.structs import replace

from cpb import files
from cpb.config import resolve
from cpb.conformal.box_level import calibrate_pairs
from cpb.conformal.guarantee import guarantee
from cpb.conformal.image_level import calibrate_images
from cpb.conformal.margins import FORMAT, VERSION, Margins
from cpb.conformal.summary import summary
from cpb.dataset import Dataset
from cpb.errors import UnsupportedError, UsageError
from cpb.files import PathLike
from cpb.inputs.loading import load
from cpb.matching import file as matches_file
from cpb.matching.matches import Matches, clip_objects, match
from cpb.scores.calibrators import Calibrator
from cpb.scores.outcomes import outcomes
from cpb.settings import MATCHING, READING, Settings
from cpb.units import Units


def calibrate(
    gt: PathLike | None = None,
    dt: PathLike | None = None,
    output: PathLike | None = None,
    *,
    matches: PathLike | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Margins:
    """Calibrate on `gt` and `dt`, or on a `matches` file. Writes the margin file to `output`."""
    if gt is not None and dt is not None and matches is None:
        settings, _ = resolve("calibrate", options, config)
        files.protect([gt, dt, config, settings.dt_index], output)
        floor = -math.inf if settings.scores else settings.threshold
        margins = calibrated(load(gt, dt, settings, floor), settings)
    elif matches is not None and gt is None and dt is None:
        files.protect([matches, config], output)
        paired, made_with = matches_file.load(matches)
        fixed = tuple(key for key in MATCHING + READING if key != "score_threshold")
        settings, _ = resolve("calibrate", options, config, made_with.only(fixed), fixed)
        margins = _from_matches(paired, made_with, settings, matches)
    else:
        raise UsageError("Give both --gt and --dt, or else --matches alone.")
    if output is not None:
        margins.save(output)
    return margins


def calibrated(data: Dataset, settings: Settings, matches: Matches | None = None) -> Margins:
    """`matches` are those of `data` at the settings' threshold, if they are known already."""
    units = Units.of(data.images, settings.unit)
    if settings.counts_misses:
        kept = data.above(settings.threshold)
        kept = clip_objects(kept)[0] if settings.clip else kept
        calibration = calibrate_images(kept, units, settings)
        kept = kept.above(calibration.score_threshold)
    else:
        matches = matches or match(data.above(settings.threshold), settings.iou, settings.matcher)
        matches = matches.clipped() if settings.clip else matches
        kept, true = matches.data, matches.true.corners
        calibration = calibrate_pairs(matches.found, true, units, data.classes.names, settings)
    settings = replace(settings, score_threshold=calibration.score_threshold, unit=units.name)
    return Margins(
        FORMAT,
        VERSION,
        guarantee(calibration, units, settings),
        settings,
        data.classes,
        calibration.rule,
        _calibrator(data, settings),
        summary(calibration, kept, units, settings),
    )


def _from_matches(
    paired: Matches, made_with: Settings, settings: Settings, path: PathLike
) -> Margins:
    if settings.score_threshold is None and not settings.counts_misses:
        settings = replace(settings, score_threshold=made_with.threshold)
    needs_lower = settings.threshold < made_with.threshold
    if settings.scores or (needs_lower and paired.data.left_out["below_threshold"]):
        remedy = "" if settings.scores else f", or use --score-threshold {made_with.threshold:g}"
        raise UnsupportedError(
            f"This calibration needs more than {path} holds, which is the matches at a score of "
            f"{made_with.threshold:g} or more. Give --gt and --dt instead{remedy}."
        )
    same = settings.threshold <= made_with.threshold
    return calibrated(paired.data, settings, paired if same else None)


def _calibrator(data: Dataset, settings: Settings) -> Calibrator | None:
    if settings.scores is None:
        return None
    judged = outcomes(data, settings, -math.inf)
    floor = min(settings.threshold, settings.confidence_floor)
    found = judged.found
    return Calibrator.fit(settings.scores, found.scores, judged.right, found.label, floor)
