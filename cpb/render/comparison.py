"""A comparison of settings, for people."""

import numpy as np

from cpb.evaluation.comparison import Comparison, Trial
from cpb.render.blocks import Block, Cell, Number, Table, blocks_of, decimal, share, whole
from cpb.settings.guarantee import Correction, LevelName
from cpb.support.text import percent

_COSTS = {
    "excess_area": ("excess area", ".1%"),
    "score_threshold": ("threshold", ".3g"),
    "boxes_per_image": ("boxes an image", ".1f"),
    "flagged_share": ("flagged", ".1%"),
}
_BARS, _LONGEST_BAR = 10, 40


@blocks_of.register
def comparison_blocks(result: Comparison) -> list[Block]:
    trials = [trial for trial in result.trials if trial.level == result.level]
    done = [trial for trial in trials if trial.coverages]
    blocks: list[Block] = [_trials_table(result, trials)]
    if len(trials) < len(result.trials):
        blocks.append(_paper_table(result.trials))
        # Figure 4 is box-wise with Bonferroni at alpha 0.1, or what comes nearest to that.
        shown = min(
            (trial for trial in result.trials if trial.coverages),
            key=lambda t: (t.correction != "bonferroni", abs(t.alpha - 0.1)),
        )
        blocks.append(_histogram(shown))
    elif len({trial_name(trial) for trial in done}) > 1:
        blocks.insert(0, _advice(done))
    if refused := next((trial for trial in trials if trial.refused), None):
        blocks.append(f"Refused splits are not in the means. In one of them: {refused.refusal}")
    return blocks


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
        row: list[Cell] = [_row_name(trial)]
        row += [share(spread.mean if spread else None), share(spread.sd if spread else None)]
        row += [Number(trial.under_target, ".0%"), share(trial.means.get("objects"))]
        row += [share(trial.detected), share(trial.worst_band_coverage)]
        row += [trial.worst_band or "", *(Number(trial.means.get(k), _COSTS[k][1]) for k in costs)]
        rows.append(row + [whole(trial.refused)] * any_refused)
    columns = ["method and target", "coverage", "sd", "splits under", "all objects", "detected"]
    columns += ["worst band", "of height"]
    columns += [_COSTS[key][0] for key in costs] + ["refused"] * any_refused
    title = (
        f"Level {result.level}: means over {result.splits} splits by {result.unit}, "
        f"calibrating on {percent(result.calibration_share)}"
    )
    return Table(title, columns, rows)


def _advice(trials: list[Trial]) -> str:
    alpha = min((trial.alpha for trial in trials), key=lambda alpha: abs(alpha - 0.1))
    rivals = [trial for trial in trials if trial.alpha == alpha]
    cost = next(
        k for k in ("excess_area", "flagged_share", "boxes_per_image") if k in rivals[0].means
    )
    cheapest = min(rivals, key=lambda trial: trial.means[cost])
    evenest = max(rivals, key=lambda trial: trial.worst_band_coverage or 0)
    return (
        f"At {percent(1 - alpha)}, the cheapest is {trial_name(cheapest)}, and the best worst band "
        f"is that of {trial_name(evenest)}. The guarantee is a mean over splits, so about half of "
        "them fall a little under it; --delta makes that rare."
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
