"""The outcome of matching, for people."""

from cpb.matching.matches import Confusion, Counts, MatchResult
from cpb.render.blocks import Block, Cell, Label, Table, blocks_of, share, whole
from cpb.support.text import counted, listed

_COLUMNS = [Label("detected", "pairs"), "missed", Label("false detections", "spurious"), "ignored"]


@blocks_of.register
def match_blocks(result: MatchResult) -> list[Block]:
    objects = result.pairs + result.missed
    answer = (
        f"The detector finds {result.pairs:,} of {counted(objects, 'object')}"
        f"{f' ({share(result.pairs / objects)})' if objects else ''} in "
        f"{counted(result.images, 'image')}, with {counted(result.spurious, 'false detection')}."
    )
    title = "Objects by class (score {score_threshold:g} or more, IoU {iou:g} or more)"
    rows = {**result.classes, Label("all classes", "all"): result}
    blocks: list[Block] = [answer, counts_table(title.format(**result.settings), "class", rows)]
    if result.confusions:
        blocks.append(confusion_note(result.confusions))
    if result.ignored:
        blocks.append("Ignored detections lie in a crowd or another region that is not labelled.")
    return blocks


def counts_table(title: str, heading: str, counts: dict[str, Counts]) -> Table:
    rows: list[list[Cell]] = [
        [name, *map(whole, (one.pairs, one.missed, one.spurious, one.ignored))]
        for name, one in counts.items()
    ]
    return Table(title, [heading, *_COLUMNS], rows)


def confusion_note(confusions: list[Confusion], are_missed: bool = True) -> str:
    total = sum(one.count for one in confusions)
    commonest = listed(f"{c.true} as {c.detected_as} ({c.count:,})" for c in confusions[:3])
    found = f"under another class: {counted(total, 'object')}, most often {commonest}."
    if not are_missed:
        return f"Detected {found}"
    return f"Missed, but found {found} `calibrate --label-alpha 0.02` guarantees those too."
