"""The charts. Each is narrow enough to read on a phone."""

from itertools import cycle
from math import ceil
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from cpb.conformal.margins import Margins
from cpb.conformal.tracking import Tracking
from cpb.data.boxes import SIDES
from cpb.evaluation.figures import CurvePoint, Residuals
from cpb.evaluation.runs import Row
from cpb.evaluation.slices import Slice
from cpb.evaluation.trials import Trial
from cpb.render.blocks import share
from cpb.render.report.drawing import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, Drawing, label
from cpb.scores.confidence import Confidence

_WIDTH = 4.4
_ROWS_PER_CHART, _MOST_ROWS = 40, 120
_SERIES = [(BLUE, "o"), (ORANGE, "s"), (GREEN, "^"), (PINK, "D"), (SKY, "v"), (RED, "P")]
_REFERENCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}


def residual_chart(residuals: Residuals) -> Drawing:
    figure = Figure((_WIDTH, 3.4), layout="constrained")
    for at, (side, histogram) in enumerate(residuals.sides.items()):
        axes = figure.add_subplot(2, 2, at + 1, title=side, ylabel="" if at % 2 else "pairs")
        axes.stairs(histogram.counts, histogram.edges, fill=True, color=SKY)
        for mark in histogram.marks:
            axes.axvline(mark, color=RED, linewidth=1.5 if len(histogram.marks) < 5 else 0.4)
    figure.supxlabel(f"residual, in {residuals.unit}", fontsize=9)
    caption = (
        "How far the truth sticks out of each side in the test data; the end bars hold the tails. "
        "A line is a calibrated quantile: the pairs to its right are not covered on that side."
    )
    return Drawing("residuals", figure, caption)


def margin_chart(margins: Margins) -> Drawing:
    figure, axes = _chart("alpha", "median margin, in pixels")
    curve = margins.summary.curve
    for at, (side, (colour, marker)) in enumerate(zip(SIDES, _SERIES)):
        pixels = [point.median_margins[at] for point in curve]
        axes.plot([p.alpha for p in curve], pixels, color=colour, marker=marker, ms=4, label=side)
    if max(curve[0].median_margins) > 30 * min(curve[-1].median_margins) > 0:
        axes.set_yscale("log")
        axes.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    axes.axvline(margins.settings.alpha, **_REFERENCE, label="chosen alpha")
    axes.legend()
    caption = (
        "What a smaller risk costs: the margin at each alpha that the calibration data supports."
    )
    return Drawing("margin-against-alpha", figure, caption)


def history_chart(tracking: Tracking, target: float) -> Drawing:
    figure = Figure((_WIDTH, 3.4), layout="constrained")
    above = figure.add_subplot(2, 1, 1, ylabel="coverage")
    below = figure.add_subplot(2, 1, 2, sharex=above, xlabel="update", ylabel="margin, in pixels")
    history = tracking.history
    numbers = [update.number for update in history]
    above.plot(numbers, [update.coverage for update in history], "o", color=BLUE, ms=3)
    above.axhline(target, **_REFERENCE)
    above.yaxis.set(major_formatter=PercentFormatter(1, 0), major_locator=_whole_percents())
    pixels = [fmean(update.median_margins) for update in history]
    below.plot(numbers, pixels, color=ORANGE, marker="s", ms=3)
    below.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    caption = (
        "Updates from late labels: each batch's coverage under the margins before it, and a "
        "typical margin after it. The dashed line is the target."
    )
    return Drawing("updates", figure, caption)


def resampling_chart(trial: Trial) -> Drawing:
    figure, axes = _chart("test coverage", "splits")
    axes.hist(trial.coverages, min(15, len(trial.coverages)), color=SKY, edgecolor="white")
    axes.axvline(1 - trial.alpha, **_REFERENCE, label="target")
    axes.xaxis.set(major_formatter=PercentFormatter(1), major_locator=MaxNLocator(5))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    assert trial.coverage is not None
    caption = (
        f"The luck of a calibration set: the same settings, calibrated on one half of this "
        f"data and scored on the other, {len(trial.coverages)} times. The mean is "
        f"{share(trial.coverage.mean)}, and {trial.under_target:.0%} of them are under target."
    )
    if trial.refused:
        caption += f" Another {trial.refused} splits had too little data."
    return Drawing("coverage-over-splits", figure, caption)


def curve_chart(curves: list[tuple[str, list[CurvePoint]]]) -> Drawing:
    figure, axes = _chart("requested coverage", "observed coverage")
    series = dict(zip(dict.fromkeys(name for name, _ in curves), cycle(_SERIES)))
    lines = {}
    for name, curve in curves:
        colour, marker = series[name]
        x = [point.requested for point in curve]
        y, low, high = (
            [getattr(p.observed, k) for p in curve] for k in ("observed", "low", "high")
        )
        (lines[name],) = axes.plot(x, y, color=colour, marker=marker, ms=4)
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    ends = [min(curve[-1].requested for _, curve in curves), 1]
    handles = [*lines.values(), *axes.plot(ends, ends, **_REFERENCE)]
    axes.legend(handles, [*map(label, lines), "as requested"])
    _as_percentages(axes)
    caption = (
        "The margins that calibration found for other alphas, scored on the test data, with 95% "
        "intervals. A line well under the dashed one means that the data has shifted."
    )
    return Drawing("observed-against-requested", figure, caption)


def slice_charts(number: int, field: str, slices: list[Slice]) -> list[Drawing]:
    """One chart, or several side by side where there are many slices."""
    shown = slices
    if len(slices) > _MOST_ROWS:
        shown = sorted(slices, key=lambda one: one.coverage.high or 0)[:_MOST_ROWS]
    parts = ceil(len(shown) / _ROWS_PER_CHART)
    rows, lowest = ceil(len(shown) / parts), min(one.coverage.low or 0 for one in shown)
    target = shown[0].coverage.target
    measure = "the weakest side's" if shown[0].measure in SIDES else shown[0].measure
    measure += " coverage"
    drawings = []
    for part in range(parts):
        some = shown[part * rows : (part + 1) * rows]
        figure, axes = _chart(measure, "", height=0.8 + 0.19 * max(len(some), 3))
        for at, one in enumerate(some):
            found = one.coverage
            colour, marker = (RED, "X") if found.below_target else (BLUE, "o")
            axes.plot([found.low or 0, found.high or 0], [at, at], color=colour, linewidth=1.2)
            axes.plot(found.observed or 0, at, color=colour, marker=marker, ms=5, clip_on=False)
        axes.set_yticks(range(len(some)), [label(one.name) for one in some])
        axes.set(ylim=(len(some) - 0.4, -0.6), xlim=(min(lowest, target or 1) - 0.02, 1))
        axes.xaxis.set(major_formatter=PercentFormatter(1, 0), major_locator=_whole_percents())
        caption = f"By {'height' if field == 'size' else field}, with 95% intervals"
        caption += f" ({part + 1} of {parts})" if parts > 1 else ""
        caption += f", for the {len(shown)} weakest." if len(shown) < len(slices) else "."
        if target is not None:
            axes.axvline(target, **_REFERENCE)
            caption += " The dashed line is the target."
        if any(one.coverage.below_target for one in some):
            caption += " A cross marks evidence of coverage below it."
        kind = field if field.isascii() and field.isidentifier() else f"field-{number}"
        name = f"coverage-by-{kind}" + (f"-{part + 1}" if parts > 1 else "")
        drawings.append(Drawing(name, figure, caption))
    return drawings


def reliability_charts(scores: Confidence) -> list[Drawing]:
    drawings = []
    for name, stage in (("raw", scores), ("recalibrated", scores.recalibrated)):
        if stage is None:
            continue
        figure, axes = _chart(f"{name} score", "share that is right")
        bins, width = stage.bins, stage.bins[0].high - stage.bins[0].low
        right = [one.precision for one in bins]
        axes.bar([b.low for b in bins], right, width, align="edge", color=SKY, edgecolor="white")
        means = [one.mean_score for one in bins]
        axes.plot(means, right, "o", color=BLUE, ms=4, clip_on=False, label="at the mean score")
        for one in bins if len(bins) <= 25 else ():
            middle = (one.low + one.high) / 2
            axes.text(middle, 0.02, f"{one.n:,}", rotation=90, ha="center", va="bottom", size=7)
        axes.plot([0, 1], [0, 1], **_REFERENCE, label="perfect scores")
        axes.set(xlim=(0, 1), ylim=(0, 1))
        figure.legend(loc="outside upper center", ncols=2)
        _as_percentages(axes)
        caption = f"The {name} scores (D-ECE {stage.d_ece:.4f}), with the count in each bin."
        drawings.append(Drawing(f"reliability-{name}", figure, caption))
    return drawings


def d_ece_chart(rows: list[Row]) -> Drawing:
    stages = [("raw", "d_ece", SKY, ""), ("recalibrated", "d_ece_recalibrated", ORANGE, "//")]
    stages = [stage for stage in stages if any(getattr(row, stage[1]) for row in rows)]
    figure, axes = _chart("D-ECE", "", height=1.1 + 0.25 * len(rows) * len(stages))
    height = 0.8 / len(stages)
    for offset, (name, key, colour, hatch) in enumerate(stages):
        known = [(at, getattr(row, key)) for at, row in enumerate(rows) if getattr(row, key)]
        places = [at - 0.4 + (offset + 0.5) * height for at, _ in known]
        means = [spread.mean for _, spread in known]
        axes.barh(places, means, height, color=colour, hatch=hatch, edgecolor="white", label=name)
        for place, (_, spread) in zip(places, known):
            if spread.sd is not None:
                axes.errorbar(spread.mean, place, xerr=spread.sd, color="black", capsize=3)
    axes.set_yticks(range(len(rows)), [label(row.name) for row in rows])
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(4))
    if len(stages) > 1:
        figure.legend(loc="outside upper center", ncols=2)
    caption = "D-ECE of each detections file; 0 is best."
    if any(row.runs > 1 for row in rows):
        caption = "Mean D-ECE over the runs of each name, with its standard deviation; 0 is best."
    return Drawing("d-ece", figure, caption)


def _chart(x: str, y: str, height: float = 3.4) -> tuple[Figure, Axes]:
    figure = Figure((_WIDTH, height), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    axes.grid()
    return figure, axes


def _whole_percents() -> MaxNLocator:
    return MaxNLocator(5, steps=[1, 2, 5, 10])


def _as_percentages(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter=PercentFormatter(1), major_locator=_whole_percents())
