from typing import Any, get_args

from cpb.config import resolve
from cpb.errors import UnsupportedError
from cpb.evaluation.comparison import Comparison, compare_settings, settings_to_try
from cpb.files import PathLike
from cpb.inputs.loading import load
from cpb.matching.scenes import find_units
from cpb.operations.refusals import noting_left_out
from cpb.settings import Correction


def compare(
    gt: PathLike, dt: PathLike, *, config: PathLike | None = None, **options: Any
) -> Comparison:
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
