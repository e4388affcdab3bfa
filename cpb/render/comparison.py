"""A comparison of settings, for people."""

import numpy as np

from cpb.evaluation.comparison import USUAL_ALPHA, Comparison
from cpb.evaluation.differences import Difference, Interval
from cpb.evaluation.trials import Trial
from cpb.render.blocks import Block, Cell, Label, Number, Table, blocks_of, decimal, share, whole
from cpb.settings.guarantee import Correction, LevelName
from cpb.support.text import counted, percent, plural

_COSTS = {
    "excess_area": ("excess area", ".1%"),
    "label": ("true class in set", ".1%"),
    "label_set_size": ("classes a box", ".2f"),
    "score_threshold": ("threshold", ".3g"),
    "boxes_per_image": ("boxes an image", ".1f"),
    "flagged_share": ("flagged", ".1%"),
}
_BARS, _LONGEST_BAR = 10, 40


@blocks_of.register
def comparison_blocks(result: Comparison) -> list[Block]:
    trials = [trial for trial in result.trials if trial.level == result.level]
    done = [trial for trial in trials if trial.coverages]
    blocks: list[Block] = [*map(_difference_note, result.differences)]
    if not result.differences and len({trial_name(trial) for trial in done}) > 1:
        blocks.append(_advice(done))
    blocks.append(_trials_table(result, trials))
    if len(trials) < len(result.trials) and not result.differences:
        # Figure 4 is box-wise with Bonferroni at alpha 0.1, or what comes nearest to that.
        shown = min(
            (trial for trial in result.trials if trial.coverages),
            key=lambda t: (t.correction != "bonferroni", abs(t.alpha - USUAL_ALPHA)),
        )
        blocks += [_paper_table(result.trials), _histogram(shown)]
    if any(trial.by_image for trial in trials):
        blocks.append(
            f"Rows marked 'by image' had too few {plural(result.unit)} for their target, and were "
            f"calibrated with --unit image. No theorem covers a new {result.unit} then."
        )
    if refused := next((trial for trial in trials if trial.refused), None):
        cause = " ".join(str(refused.refusal).split())
        blocks.append(f"Refused splits are not in the means. In one of them: {cause}")
    return blocks


def _difference_note(difference: Difference) -> str:
    def points(interval: Interval, more: str, less: str) -> str:
        text = f"{abs(100 * interval.mean):.1f} points {more if interval.mean >= 0 else less}"
        if interval.low is None or interval.high is None:
            return text
        doubt = ", so it may be chance" if interval.low <= 0 <= interval.high else ""
        return (
            f"{text} (95% interval {100 * interval.low:+.1f} to {100 * interval.high:+.1f}{doubt})"
        )

    (first, second), detected = difference.names, points(difference.detected, "more", "fewer")
    note = f"Against {first}, {second} detects {detected} of all objects."
    where = f"At {percent(1 - difference.alpha)} ({difference.method})"
    if difference.excess_area:
        note += (
            f" {where}, its excess area is {points(difference.excess_area, 'higher', 'lower')}. "
            "Each area is over that detector's own objects, so missing hard ones lowers it."
        )
    if difference.flagged_share:
        flagged = points(difference.flagged_share, "more", "less")
        note += f" {where}, its boxes take up {flagged} of the picture."
    return note


def trial_name(trial: Trial) -> str:
    return f"{trial.method}, {trial.correction}" if trial.correction else trial.method


def _row_name(trial: Trial) -> str:
    return f"{trial_name(trial)} at {percent(1 - trial.alpha)}"


def _trials_table(result: Comparison, trials: list[Trial]) -> Table:
    costs = [key for key in _COSTS if any(key in trial.means for trial in trials)]
    any_refused = any(trial.refused for trial in trials)
    rows: list[list[Cell]] = []
    for trial in trials:
        spread = trial.coverage
        name = f"{trial.name}: {_row_name(trial)}" if result.differences else _row_name(trial)
        row: list[Cell] = [f"{name}, by image" if trial.by_image else name]
        row += [share(spread.mean if spread else None), share(spread.sd if spread else None)]
        row += [Number(trial.under_target, ".0%"), share(trial.means.get("objects"))]
        row += [share(trial.detected), share(trial.worst_band_coverage)]
        row += [trial.worst_band or "", *(Number(trial.means.get(k), _COSTS[k][1]) for k in costs)]
        rows.append(row + [whole(trial.refused)] * any_refused)
    columns = [
        "method and target",
        "coverage",
        "sd",
        Label("splits under target", "splits under"),
        "all objects",
        "detected",
    ]
    columns += [Label("worst height band", "worst band"), Label("its heights", "of height")]
    columns += [_COSTS[key][0] for key in costs] + ["refused"] * any_refused
    title = (
        f"Level {result.level}: means over {result.splits} splits by {result.unit}, "
        f"calibrating on {percent(result.calibration_share)}"
    )
    if result.leaves_one_out:
        videos = counted(result.splits, result.unit)
        title = f"Level {result.level}: means over {videos}, each left out in turn"
    return Table(title, columns, rows)


def _advice(trials: list[Trial]) -> str:
    alpha = min((trial.alpha for trial in trials), key=lambda alpha: abs(alpha - USUAL_ALPHA))
    rivals = [trial for trial in trials if trial.alpha == alpha]
    cost = next(
        k for k in ("excess_area", "flagged_share", "boxes_per_image") if k in rivals[0].means
    )
    cheapest = min(rivals, key=lambda trial: trial.means[cost])
    evenest = max(rivals, key=lambda trial: trial.worst_band_coverage or 0)
    return (
        f"At {percent(1 - alpha)}, {trial_name(cheapest)} gives the smallest boxes, and "
        f"{trial_name(evenest)} covers all heights most evenly. The guarantee is a mean over "
        "splits, so about half of them fall a little under it; --delta makes that rare."
    )


def _paper_table(trials: list[Trial]) -> Table:
    alphas = list(dict.fromkeys(trial.alpha for trial in trials))
    means = {(trial.level, trial.correction, trial.alpha): trial.means for trial in trials}
    lines: list[tuple[str, LevelName, Correction | None, str]]
    lines = [(side, "coordinate", None, side) for side in ("x_min", "x_max", "y_min", "y_max")]
    lines += [("box, without Bonferroni", "coordinate", None, "box")]
    lines += [("box, with Bonferroni", "box", "bonferroni", "box")]
    rows: list[list[Cell]] = [
        [name, *(decimal(means.get((level, correction, a), {}).get(key), 3) for a in alphas)]
        for name, level, correction, key in lines
    ]
    columns = ["specified coverage", *(f"{1 - alpha:.10g}" for alpha in alphas)]
    return Table("Observed coverage (the paper's Table 1)", columns, rows)


def _histogram(trial: Trial) -> Table:
    low, high = min(trial.coverages), max(trial.coverages)
    counts, edges = np.histogram(trial.coverages, _BARS, (low, max(high, low + 0.01)))
    rows: list[list[Cell]] = [
        [
            f"{start:.2%} to {end:.2%}",
            whole(count),
            "#" * round(_LONGEST_BAR * count / counts.max()),
        ]
        for count, start, end in zip(counts.tolist(), edges, edges[1:])
    ]
    title = f"Coverage by split: {_row_name(trial)} (the paper's Figure 4)"
    return Table(title, ["coverage", "splits", ""], rows)
