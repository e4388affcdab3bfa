"""Settings compared over repeated splits of one labelled set."""

from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
from msgspec import Struct

from cpb.conformal.coverage import Coverage
from cpb.conformal.levels import LEVELS
from cpb.conformal.quantile import exact
from cpb.conformal.rule import band_names, size_band
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.claim import promised_estimate
from cpb.evaluation.runs import Spread
from cpb.matching.labelled import Labelled
from cpb.settings.combined import Settings
from cpb.settings.commands import why_meaningless
from cpb.settings.guarantee import Correction, LevelName, MethodName
from cpb.support.arrays import Floats
from cpb.support.errors import UnsupportedError
from cpb.support.parallel import in_processes
from cpb.support.results import Result

_ALPHAS = (0.3, 0.1, 0.05)
_PAPERS_LEVELS: list[LevelName] = ["coordinate", "box"]
# The share of all objects is slow to find and varies little, so only the first splits give it.
_SPLITS_WITH_ALL_OBJECTS = 10


class Trial(Struct, kw_only=True):
    """One choice of settings. Means are over the splits that could support it."""

    level: LevelName
    method: MethodName
    correction: Correction | None
    alpha: float
    refused: int
    refusal: str | None  # the message of the first split that was refused
    coverage: Spread | None = None  # of what the level promises; for sides, their mean
    coverages: list[float] = []  # the same, in each split
    under_target: float | None = None
    detected: float | None = None  # the share of all objects that pair with a detection
    worst_band: str | None = None
    worst_band_coverage: float | None = None
    means: dict[str, float] = {}  # each measure of coverage, and the cost


class Comparison(Result):
    level: LevelName
    unit: str
    splits: int
    calibration_share: float
    trials: list[Trial]
    left_out: dict[str, int]


class _Outcome(NamedTuple):
    promised: float
    figures: dict[str, float]
    bands: Floats  # two rows: how many of each size band are covered, and how many there are


def settings_to_try(settings: Settings, corrections: tuple[Correction, ...]) -> list[Settings]:
    """Methods by alphas. The additive method alone also gets the rows of the paper's Table 1."""
    levels = [settings.level]
    if (
        settings.methods == ("additive",)
        and settings.level in _PAPERS_LEVELS
        and not settings.inner
    ):
        levels = _PAPERS_LEVELS
    return [
        replace(settings, level=level, method=method, correction=correction, alpha=alpha)
        for alpha in dict.fromkeys(settings.alphas or _ALPHAS)
        for level in levels
        for method in dict.fromkeys(settings.methods or get_args(MethodName))
        for correction in (corrections if level == "box" and method != "adaptive" else ("max",))
    ]


def compare_settings(
    data: Dataset, units: Units, settings: Settings, options: list[Settings]
) -> Comparison:
    """Try `options`, which differ from `settings` only in what `settings_to_try` varies."""
    labelled = Labelled(data, settings)
    level = LEVELS[settings.level]
    if level.item == "pair":
        labelled.matches  # noqa: B018 (made once, before the splits share them)
    splits = settings.splits or level.splits

    def one_split(number: int) -> list[_Outcome | str]:
        random = np.random.default_rng([settings.seed, 1, number])
        chosen = units.draw(np.arange(len(data.images)), settings.calibration_share, random)
        parts = labelled.on_images(chosen), labelled.on_images(~chosen)
        outcomes: list[_Outcome | str] = []
        for option in options:
            try:
                outcomes.append(_try(*parts, units, option, number < _SPLITS_WITH_ALL_OBJECTS))
            except UnsupportedError as refusal:
                outcomes.append(str(refusal))
        return outcomes

    results = list(in_processes(one_split, range(splits)))
    trials = [_trial(option, outcomes) for option, outcomes in zip(options, zip(*results))]
    share = settings.calibration_share
    return Comparison(
        settings.level, units.noun, splits, share, trials, dict(labelled.data.left_out)
    )


def _try(
    calibration_part: Labelled, test: Labelled, units: Units, settings: Settings, in_full: bool
) -> _Outcome:
    level = LEVELS[settings.level]
    calibration = level.calibrate(calibration_part, units, settings)
    coverage = Coverage(test.above(calibration.score_threshold), calibration.rule, settings.beta)
    promised = [level.measure(coverage, name) for name in level.promised(settings)]
    estimates = [promised_estimate(measure, coverage, units, units) for measure in promised]
    if not estimates[0].n:
        raise UnsupportedError(
            "A split leaves nothing to test on. Label more data, or use --unit image."
        )
    if level.item == "pair":
        names = [*coverage.pairs, "detected", *(["objects"] if in_full else [])]
        held, sized = np.mean([one.values for one in promised], axis=0), coverage.matches.found
    else:
        names = [*level.promised(settings), "image", "recall", "objects", "detected"]
        held, sized = coverage.objects, coverage.matches.data.objects
    figures = {name: float(level.measure(coverage, name).values.mean()) for name in names}
    if (price := level.price(coverage, calibration.score_threshold)) is None:
        figures["excess_area"] = coverage.excess_area or 0
    else:
        figures["score_threshold"] = price.score_threshold
        figures["boxes_per_image"] = price.boxes_per_image
        if price.flagged_share is not None:
            figures["flagged_share"] = price.flagged_share
    band, bands = size_band(sized.corners, settings.size_bands), len(settings.size_bands) + 1
    by_band = np.array([np.bincount(band, weights, bands) for weights in (held, None)], float)
    return _Outcome(float(np.mean([one.mean for one in estimates])), figures, by_band)


def _trial(settings: Settings, outcomes: tuple[_Outcome | str, ...]) -> Trial:
    refusals = [outcome for outcome in outcomes if isinstance(outcome, str)]
    done = [outcome for outcome in outcomes if isinstance(outcome, _Outcome)]
    trial = Trial(
        level=settings.level,
        method=settings.method,
        correction=None if why_meaningless(settings, "correction") else settings.correction,
        alpha=settings.alpha,
        refused=len(refusals),
        refusal=refusals[0] if refusals else None,
    )
    if not done:
        return trial
    trial.coverages = [outcome.promised for outcome in done]
    trial.coverage = Spread.of(trial.coverages)
    trial.under_target = float(np.mean(np.less(trial.coverages, float(1 - exact(settings.alpha)))))
    trial.means = {
        key: float(np.mean([outcome.figures[key] for outcome in done if key in outcome.figures]))
        for key in done[0].figures
    }
    trial.detected = trial.means["detected"]
    hits, counts = np.sum([outcome.bands for outcome in done], axis=0)
    bands = np.where(counts > 0, hits / np.maximum(counts, 1), np.inf)
    trial.worst_band = band_names(settings.size_bands)[int(bands.argmin())]
    trial.worst_band_coverage = float(bands.min())
    return trial
