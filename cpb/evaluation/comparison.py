"""Settings and detectors, compared over the same repeated splits of one labelled set."""

from dataclasses import replace
from itertools import combinations
from typing import get_args

import numpy as np

from cpb.conformal.levels import LEVELS
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.cross_validation import are_few_videos
from cpb.evaluation.differences import Difference, difference_in_share, difference_over_splits
from cpb.evaluation.trials import Outcome, Trial, summarise_trial, try_settings
from cpb.matching.labelled import Labelled
from cpb.settings.combined import Settings
from cpb.settings.guarantee import Correction, LevelName, MethodName
from cpb.support.arrays import Mask
from cpb.support.parallel import in_processes
from cpb.support.progress import with_progress_if_slow
from cpb.support.results import Result

_ALPHAS, USUAL_ALPHA = (0.3, 0.1, 0.05), 0.1
_PAPERS_LEVELS: list[LevelName] = ["coordinate", "box"]
# The share of all objects is slow to find and varies little, so only the first splits give it.
_SPLITS_WITH_ALL_OBJECTS = 10

_Outcomes = list[Outcome | str]  # for each split: what it gave, or why it was refused


class Comparison(Result):
    level: LevelName
    unit: str
    splits: int
    calibration_share: float
    leaves_one_out: bool  # each split tests on one video, and calibrates on the others
    trials: list[Trial]
    differences: list[Difference]
    left_out: dict[str, int]


def settings_to_try(settings: Settings, corrections: tuple[Correction, ...]) -> list[Settings]:
    """Methods by alphas. The additive method alone also gets the rows of the paper's Table 1."""
    levels = [settings.level]
    is_plain = settings.level in _PAPERS_LEVELS and not settings.inner
    if settings.methods == ("additive",) and is_plain:
        levels = _PAPERS_LEVELS
    return [
        replace(settings, level=level, method=method, correction=correction, alpha=alpha)
        for alpha in dict.fromkeys(settings.alphas or _ALPHAS)
        for level in levels
        for method in dict.fromkeys(settings.methods or get_args(MethodName))
        for correction in (corrections if level == "box" and method != "adaptive" else ("max",))
    ]


def compare_settings(
    detectors: dict[str, Dataset],
    units: Units,
    settings: Settings,
    options: list[Settings],
    may_leave_one_out: bool = True,
) -> Comparison:
    """Try `options`, which differ from `settings` only in what `settings_to_try` varies.

    The `detectors` share one truth.
    """
    labelled = {name: Labelled(data, settings) for name, data in detectors.items()}
    level, one_out = LEVELS[settings.level], may_leave_one_out and are_few_videos(units)
    for one in labelled.values() if level.item == "pair" else ():
        one.pair_now()
    videos = np.unique(units.of_image)
    splits = len(videos) if one_out else settings.splits or level.splits

    def calibration_images(number: int) -> Mask:
        if one_out:
            others: Mask = units.of_image != videos[number]
            return others
        random = np.random.default_rng([settings.seed, 1, number])
        return units.draw(np.arange(len(units.images)), settings.calibration_share, random)

    def run_split(number: int) -> list[Outcome | str]:
        chosen, in_full = calibration_images(number), one_out or number < _SPLITS_WITH_ALL_OBJECTS
        parts = [(one.on_images(chosen), one.on_images(~chosen)) for one in labelled.values()]
        return [
            try_settings(*part, units, option, in_full, one_out)
            for part in parts
            for option in options
        ]

    each = in_processes(run_split, range(splits))
    by_trial = iter(zip(*with_progress_if_slow(each, splits, "Trying splits")))
    outcomes = {name: [list(next(by_trial)) for _ in options] for name in detectors}
    trials = [
        summarise_trial(name, option, some)
        for name in detectors
        for option, some in zip(options, outcomes[name])
    ]
    share = 1 - 1 / splits if one_out else settings.calibration_share
    differences = [
        _difference(names, labelled, outcomes, options, units, None if one_out else share)
        for names in combinations(detectors, 2)
    ]
    left_out = dict(next(iter(labelled.values())).data.left_out)
    return Comparison(
        settings.level, units.noun, splits, share, one_out, trials, differences, left_out
    )


def _difference(
    names: tuple[str, str],
    labelled: dict[str, Labelled],
    outcomes: dict[str, list[_Outcomes]],
    options: list[Settings],
    units: Units,
    calibration_share: float | None,
) -> Difference:
    """Under the first of the options that both support, at the alpha nearest to the usual one."""

    def paired(option: int) -> list[tuple[Outcome, Outcome]]:
        both = zip(*(outcomes[name][option] for name in names))
        return [(a, b) for a, b in both if isinstance(a, Outcome) and isinstance(b, Outcome)]

    at = min(
        range(len(options)), key=lambda at: (not paired(at), abs(options[at].alpha - USUAL_ALPHA))
    )
    pairs, missed = paired(at), []
    for side, name in enumerate(names):
        thresholds = [pair[side].score_threshold for pair in pairs] or [options[at].threshold]
        matches = labelled[name].above(sorted(thresholds)[len(thresholds) // 2]).matches
        missed.append(matches.missed)
    unit = units.of_image[matches.data.objects.image]
    costs = {
        key: difference_over_splits(
            np.array([b.figures[key] - a.figures[key] for a, b in pairs]), calibration_share
        )
        for key in ("excess_area", "flagged_share")
        if pairs and key in pairs[0][0].figures
    }
    detected = difference_in_share(~missed[0], ~missed[1], unit)
    return Difference(names, options[at].method, options[at].alpha, detected, **costs)
