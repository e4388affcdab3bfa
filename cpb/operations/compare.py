from typing import Any, get_args

from cpb.config import resolve
from cpb.errors import UnsupportedError
from cpb.evaluation.comparison import Comparison, candidates, comparison
from cpb.files import PathLike
from cpb.inputs.loading import load
from cpb.settings import Correction
from cpb.units import Units


def compare(
    gt: PathLike, dt: PathLike, *, config: PathLike | None = None, **options: Any
) -> Comparison:
    """Try methods and alphas on repeated splits of one labelled set."""
    settings, given = resolve("compare", options, config)
    corrections = (settings.correction,) if "correction" in given else get_args(Correction)
    data = load(gt, dt, settings, settings.threshold)
    units = Units.of(data.images, settings.unit)
    result = comparison(data, units, settings, candidates(settings, corrections))
    if not any(trial.coverages for trial in result.trials):
        easiest = max(result.trials, key=lambda trial: trial.alpha)
        raise UnsupportedError(f"No split supports any of the settings. In one: {easiest.refusal}")
    return result
