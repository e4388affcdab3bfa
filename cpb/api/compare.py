from typing import Any, get_args

import cpb.render.comparison  # noqa: F401 (says how the result is shown)
from cpb.api.evaluate import Named, named_inputs
from cpb.api.refusals import noting_left_out
from cpb.evaluation.comparison import Comparison, compare_settings, settings_to_try
from cpb.io.inputs import Input
from cpb.io.joining.loading import load
from cpb.matching.scenes import find_units
from cpb.settings.config import resolve
from cpb.settings.coverage import with_coverage
from cpb.settings.guarantee import Correction
from cpb.support.errors import UnsupportedError, UsageError
from cpb.support.paths import PathLike


def compare(gt: Input, dt: Named, *, config: PathLike | None = None, **options: Any) -> Comparison:
    """Try methods and alphas on repeated splits of one labelled set.

    `dt` may be a list of (name, detections) pairs, to compare detectors on the same splits.
    """
    settings, given = resolve("compare", options, config)
    settings = with_coverage(settings, given, options, "alphas")
    corrections = (settings.correction,) if "correction" in given else get_args(Correction)
    named = named_inputs(dt)
    if len({name for name, _ in named}) < len(named):
        raise UsageError("Give each detector a name of its own, as in --dt old=a --dt new=b.")
    detectors = {name: load(gt, found, settings, settings.threshold) for name, found in named}
    first = detectors[named[0][0]]
    with noting_left_out(lambda: first.left_out):
        units = find_units(first.images, first.objects, settings.unit)
        to_try = settings_to_try(settings, corrections)
        result = compare_settings(
            detectors, units, settings, to_try, "calibration_share" not in given
        )
        if not any(trial.coverages for trial in result.trials):
            easiest = max(result.trials, key=lambda trial: trial.alpha)
            raise UnsupportedError(
                f"No split supports any of the settings. In one: {easiest.refusal}"
            )
    return result
