"""Cross-validation and the advice on the threshold, for people."""

from cpb.evaluation.cross_validation import CrossValidation
from cpb.evaluation.threshold import ThresholdAdvice
from cpb.render.blocks import Block, Cell, Table, blocks_of, share, whole
from cpb.render.measures import measure_label, promised_words
from cpb.render.verdict import all_objects_note, caveats
from cpb.support.text import counted, percent, plural


@blocks_of.register
def cross_validation_blocks(result: CrossValidation) -> list[Block]:
    return [*cross_validation_notes(result), *videos_table(result)]


def cross_validation_notes(result: CrossValidation) -> list[str]:
    how = f"each {result.unit} left out in turn" if result.videos else f"{result.folds} folds"
    notes = [f"{_finding(result, how)} {all_objects_note(result)}", *caveats(result)]
    if judged := [video for video in result.videos if video.observed is not None]:
        worst = min(judged, key=lambda video: video.observed or 0)
        notes.append(f"The worst {result.unit} is {worst.name}, at {share(worst.observed)}.")
    if result.fold_alpha is not None:
        notes.append(
            "With a part held out, the data supported a target of only "
            f"{percent(1 - result.fold_alpha)}, so these figures are on the low side."
        )
    return notes


def _finding(result: CrossValidation, how: str) -> str:
    name = result.deciding_measure()
    found = result.promised_coverage[name]
    opening = f"Cross-validation ({how}) has too few {plural(result.unit)} to confirm it"
    if result.verdict != "too_little_data":
        outcome = "held" if result.verdict == "consistent" else "fell short"
        opening = f"It {outcome} in cross-validation ({how})"
    return (
        f"{opening}: the share of {promised_words(name, result)} is {share(found.observed)} (95% "
        f"interval {share(found.low)} to {share(found.high)}), for a target of "
        f"{share(found.target)}."
    )


def videos_table(result: CrossValidation) -> list[Block]:
    if not result.videos:
        return []
    rows: list[list[Cell]] = [
        [video.name, share(video.observed), whole(video.n), share(video.detected)]
        for video in result.videos
    ]
    measure = measure_label(result.promised[0], result.beta)
    what = measure if len(result.promised) == 1 else "coverage of the weakest side"
    title = f"Each {result.unit}, with margins from the others: {what}"
    return [Table(title, [result.unit, "coverage", "out of", "all objects detected"], rows)]


def threshold_note(advice: ThresholdAdvice) -> str:
    now, better = advice.now, advice.better
    return (
        f"Consider --score-threshold {better.score_threshold:g}: it detects {better.detected:,} of "
        f"{counted(advice.objects, 'object')} with "
        f"{counted(better.false_detections, 'false detection')}, where {now.score_threshold:g} "
        f"detects {now.detected:,} with {now.false_detections:,}."
    )
