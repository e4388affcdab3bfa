import math
from dataclasses import replace
from typing import Any

import cpb.render.margins  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.api.refusals import noting_left_out
from cpb.conformal.calibration import calibrate_margins
from cpb.io import matches_file
from cpb.io.inputs import Input, path_of
from cpb.io.joining.loading import load
from cpb.matching.matches import Matches
from cpb.settings.combined import Settings
from cpb.settings.commands import MATCHING, READING
from cpb.settings.config import resolve
from cpb.support import files
from cpb.support.errors import UnsupportedError, UsageError
from cpb.support.paths import PathLike


def calibrate(
    gt: Input | None = None,
    dt: Input | None = None,
    output: PathLike | None = None,
    *,
    matches: PathLike | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Margins:
    """Calibrate on `gt` and `dt`, or on a `matches` file. Writes the margin file to `output`."""
    if gt is not None and dt is not None and matches is None:
        settings, _ = resolve("calibrate", options, config)
        files.protect([path_of(gt), path_of(dt), config, settings.dt_index], output)
        floor = -math.inf if settings.scores else settings.threshold
        data = load(gt, dt, settings, floor)
        with noting_left_out(data.above(settings.threshold).left_out):
            margins = Margins.of(calibrate_margins(data, settings))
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


def _from_matches(
    paired: Matches, made_with: Settings, settings: Settings, path: PathLike
) -> Margins:
    if settings.score_threshold is None and not settings.chooses_threshold:
        settings = replace(settings, score_threshold=made_with.threshold)
    needs_lower = settings.threshold < made_with.threshold
    if settings.scores or (needs_lower and paired.data.left_out["below_threshold"]):
        remedy = "" if settings.scores else f", or use --score-threshold {made_with.threshold:g}"
        raise UnsupportedError(
            f"This calibration needs more than {path} holds, which is the matches at a score of "
            f"{made_with.threshold:g} or more. Give --gt and --dt instead{remedy}."
        )
    same = settings.threshold <= made_with.threshold
    with noting_left_out(paired.data.left_out):
        return Margins.of(calibrate_margins(paired.data, settings, paired if same else None))
