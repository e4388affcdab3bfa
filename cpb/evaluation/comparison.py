"""Settings compared over repeated splits of one labelled set."""

from typing import NamedTuple, get_args

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cpb.boxes import Floats, Mask
from cpb.conformal import union
from cpb.conformal.box_level import calibrate_pairs
from cpb.conformal.image_level import calibrate_images
from cpb.conformal.price import flagged_shares
from cpb.conformal.quantile import exact
from cpb.conformal.rule import band_names, size_band
from cpb.dataset import Dataset
from cpb.errors import UnsupportedError
from cpb.evaluation.judgement import enlarged, excess_area, image_measures, pair_measures, promised
from cpb.evaluation.runs import Spread
from cpb.matching.matches import Matches, clip_objects, match
from cpb.parallel import in_processes
from cpb.settings import Correction, Level, Method, Settings
from cpb.units import Units

_ALPHAS = (0.3, 0.1, 0.05)
_SPLITS, _SPLITS_OF_IMAGES = 100, 10


class Trial(Struct, kw_only=True):
    """One choice of settings. Means are over the splits that could support it."""

    level: Level
    method: Method
    correction: Correction | None
    alpha: float
    refused: int
    refusal: str | None  # the message of the first split that was refused
    coverage: Spread | None = None  # of what the level promises; for sides, their mean
    coverages: list[float] = []  # the same, in each split
    under_target: float | None = None
    worst_band: str | None = None
    worst_band_coverage: float | None = None
    means: dict[str, float] = {}  # each measure of coverage, and the cost


class Comparison(Struct):
    level: Level
    unit: str
    splits: int
    calibration_share: float
    trials: list[Trial]
    left_out: dict[str, int]


class _Outcome(NamedTuple):
    figures: dict[str, float]
    bands: Floats  # two rows: how many of each size band are covered, and how many there are


def candidates(settings: Settings, corrections: tuple[Correction, ...]) -> list[Settings]:
    """Methods by alphas. The additive method alone also gets the rows of the paper's Table 1."""
    levels = [settings.level]
    if settings.methods == ("additive",) and not settings.counts_misses and not settings.inner:
        levels = ["coordinate", "box"]
    return [
        replace(settings, level=level, method=method, correction=correction, alpha=alpha)
        for alpha in dict.fromkeys(settings.alphas or _ALPHAS)
        for level in levels
        for method in dict.fromkeys(settings.methods or get_args(Method))
        for correction in (corrections if level == "box" and method != "adaptive" else ("max",))
    ]


def comparison(
    data: Dataset, units: Units, settings: Settings, options: list[Settings]
) -> Comparison:
    """Try `options`, which differ from `settings` only in what `candidates` varies."""
    matches = None
    if settings.counts_misses:
        data = clip_objects(data)[0] if settings.clip else data
    else:
        matches = match(data, settings.iou, settings.matcher)
        matches = matches.clipped() if settings.clip else matches
    splits = settings.splits or (_SPLITS_OF_IMAGES if settings.counts_misses else _SPLITS)

    def one_split(number: int) -> list[_Outcome | str]:
        random = np.random.default_rng([settings.seed, 1, number])
        calibration = units.drawn(np.arange(len(data.images)), settings.calibration_share, random)
        split = _PairSplit(matches, calibration) if matches else _ImageSplit(data, calibration)
        outcomes: list[_Outcome | str] = []
        for option in options:
            try:
                outcomes.append(split.outcome(units, option))
            except UnsupportedError as refusal:
                outcomes.append(str(refusal))
        return outcomes

    results = list(in_processes(one_split, range(splits)))
    trials = [_trial(option, outcomes) for option, outcomes in zip(options, zip(*results))]
    share = settings.calibration_share
    return Comparison(settings.level, units.noun, splits, share, trials, dict(data.left_out))


class _PairSplit:
    def __init__(self, matches: Matches, calibration: Mask) -> None:
        found, true, self._data = matches.found, matches.true.corners, matches.data
        chosen = calibration[found.image]
        self._calibration = found[chosen], true[chosen]
        self._test = found[~chosen], true[~chosen]

    def outcome(self, units: Units, settings: Settings) -> _Outcome:
        found, true = self._test
        rule = calibrate_pairs(*self._calibration, units, self._data.classes.names, settings).rule
        _require_test_data(len(found))
        boxes = enlarged(rule, found, self._data.images.sizes, settings)
        measures = pair_measures(boxes, true)
        figures = {name: int(np.count_nonzero(held)) / len(held) for name, held in measures.items()}
        figures["excess_area"] = excess_area(boxes.outer, true) or 0
        held = np.mean([measures[name] for name in promised(settings)], axis=0)
        return _outcome(figures, held, found.corners, settings)


class _ImageSplit:
    def __init__(self, data: Dataset, calibration: Mask) -> None:
        self._calibration, self._test = data.on_images(calibration), data.on_images(~calibration)
        self._judged = ~calibration

    def outcome(self, units: Units, settings: Settings) -> _Outcome:
        calibration = calibrate_images(self._calibration, units, settings)
        test = self._test.above(calibration.score_threshold)
        found, objects, images = test.detections, test.objects, test.images
        _require_test_data(len(objects))
        outer = enlarged(calibration.rule, found, images.sizes, settings).outer
        covered = union.covered(objects.corners, test.groups(objects), outer, test.groups(found))
        measures = image_measures(test, covered, settings.beta)
        figures = {name: float(values.mean()) for name, values in measures.items()}
        figures["objects"] = float(covered.mean())
        figures["score_threshold"] = calibration.score_threshold
        figures["boxes_per_image"] = float(self._judged[found.image].sum() / self._judged.sum())
        if images.have_sizes:
            flagged = flagged_shares(outer, found.image, images.sizes, images.ranks, lines=32)
            figures["flagged_share"] = float(flagged[self._judged].mean())
        return _outcome(figures, covered, objects.corners, settings)


def _require_test_data(count: int) -> None:
    if not count:
        raise UnsupportedError(
            "A split leaves nothing to test on. Label more data, or use --unit image."
        )


def _outcome(
    figures: dict[str, float], held: Floats | Mask, corners: Floats, settings: Settings
) -> _Outcome:
    band, bands = size_band(corners, settings.size_bands), len(settings.size_bands) + 1
    return _Outcome(figures, np.array([np.bincount(band, w, bands) for w in (held, None)], float))


def _trial(settings: Settings, outcomes: tuple[_Outcome | str, ...]) -> Trial:
    refusals = [outcome for outcome in outcomes if isinstance(outcome, str)]
    done = [outcome for outcome in outcomes if isinstance(outcome, _Outcome)]
    trial = Trial(
        level=settings.level,
        method=settings.method,
        correction=None if settings.why_meaningless("correction") else settings.correction,
        alpha=settings.alpha,
        refused=len(refusals),
        refusal=refusals[0] if refusals else None,
    )
    if not done:
        return trial
    trial.coverages = [float(np.mean([o.figures[k] for k in promised(settings)])) for o in done]
    trial.coverage = Spread.of(trial.coverages)
    trial.under_target = float(np.mean(np.less(trial.coverages, float(1 - exact(settings.alpha)))))
    trial.means = {key: float(np.mean([o.figures[key] for o in done])) for key in done[0].figures}
    hits, counts = np.sum([outcome.bands for outcome in done], axis=0)
    bands = np.where(counts > 0, hits / np.maximum(counts, 1), np.inf)
    trial.worst_band = band_names(settings.size_bands)[int(bands.argmin())]
    trial.worst_band_coverage = float(bands.min())
    return trial
