from typing import Any, get_args

import cpb.render.comparison  # noqa: F401 (says how the result is shown)
from cpb.api.refusals import noting_left_out
from cpb.evaluation.comparison import Comparison, compare_settings, settings_to_try
from cpb.io.inputs import Input
from cpb.io.joining.loading import load
from cpb.matching.scenes import find_units
from cpb.settings.config import resolve
from cpb.settings.guarantee import Correction
from cpb.support.errors import UnsupportedError
from cpb.support.paths import PathLike


def compare(gt: Input, dt: Input, *, config: PathLike | None = None, **options: Any) -> Comparison:
    """Try methods and alphas on repeated splits of one labelled set."""
    settings, given = resolve("compare", options, config)
    corrections = (settings.correction,) if "correction" in given else get_args(Correction)
    data = load(gt, dt, settings, settings.threshold)
    with noting_left_out(data.left_out):
        units = find_units(data.images, data.objects, settings.unit)
        result = compare_settings(data, units, settings, settings_to_try(settings, corrections))
        if not any(trial.coverages for trial in result.trials):
            easiest = max(result.trials, key=lambda trial: trial.alpha)
            raise UnsupportedError(
                f"No split supports any of the settings. In one: {easiest.refusal}"
            )
    return result
