"""Updates from late labels, for people."""

from statistics import fmean

from cpb.conformal.margins import Margins
from cpb.conformal.quantile import target_of
from cpb.conformal.tracking import Tracking, Update, full_batch_size
from cpb.conformal.updating import BatchOutcome
from cpb.render.blocks import Cell, Table, decimal, share, whole
from cpb.support.text import counted, percent

_BRIEF_UPDATES = 12
_BAR_LENGTH = 20


def batch_notes(batch: BatchOutcome, margins: Margins) -> list[str]:
    notes = [_move_note(batch, margins)]
    if batch.repeated_images:
        notes.append(
            f"Left out: {counted(batch.repeated_images, 'image')} that calibration or an earlier "
            "update has counted."
        )
    if batch.ended_border_stop:
        notes.append(
            "Some of these labels reach past the border of their picture, so margins no longer "
            "stop there."
        )
    return notes


def _move_note(batch: BatchOutcome, margins: Margins) -> str:
    if not batch.pairs or margins.tracking is None:
        if batch.objects:
            return (
                f"The margins are unchanged: none of these {counted(batch.objects, 'object')} "
                "pairs with a detection. Check the files with `cpb match`."
            )
        return "The margins are unchanged: this batch has no new objects."
    latest, alpha = margins.tracking.history[-1], margins.settings.alpha
    side = " on their weakest side" if len(margins.tracking.trackers) > 1 else ""
    note = (
        f"Update {latest.number:,}: the old margins covered {share(latest.coverage)} of "
        f"{counted(batch.pairs, 'detected object')}{side}, for a target of "
        f"{percent(target_of(alpha))}. A typical margin goes from "
        f"{fmean(batch.median_margins_before):.1f} to about {fmean(latest.median_margins):.1f} px."
    )
    if batch.pairs < full_batch_size(alpha):
        note += f" A batch of fewer than {full_batch_size(alpha):,} moves them less."
    return f"{note} The detector found {share(batch.pairs / batch.objects)} of the objects here."


def history_table(tracking: Tracking) -> Table:
    """The latest updates, each with a bar for its margin."""
    history = tracking.history
    widest = max(fmean(update.median_margins) for update in history)

    def row(update: Update) -> list[Cell]:
        pixels = fmean(update.median_margins)
        bar = "#" * round(_BAR_LENGTH * pixels / widest) if pixels > 0 else ""
        labels = update.data.inputs[0].name if update.data.inputs else None
        figures = [whole(update.pairs), share(update.coverage), decimal(pixels, 1)]
        return [str(update.number), labels or "-", *figures, bar]

    columns = ["update", "labels", "detected objects", "covered before", "margin after, px", ""]
    brief = list(range(len(history)))[-_BRIEF_UPDATES:] if len(history) > _BRIEF_UPDATES else None
    return Table("Updates from late labels", columns, [*map(row, history)], brief)
