"""An evaluation, for people."""

from cpb.boxes import SIDES
from cpb.display.blocks import Block, Cell, Table, decimal, share, whole
from cpb.display.confidence import confidence_blocks, omission_notes
from cpb.display.margins import price_note, unit_noun
from cpb.display.verdict import verdict, verdict_notes
from cpb.evaluation.result import Evaluation
from cpb.evaluation.runs import Runs, Spread
from cpb.evaluation.shares import Share
from cpb.evaluation.slices import Slice
from cpb.evaluation.worst import Worst
from cpb.text import percent, plural

_MOST_ROWS = 12
_SHARE_COLUMNS = ["observed", "low", "high", "target", "n"]


def evaluation_blocks(result: Evaluation) -> list[Block]:
    blocks: list[Block] = [counts_table(result), coverage_table(result), *cost_blocks(result)]
    blocks += [slice_table(field, some) for field, some in result.slices.items() if some]
    if result.worst:
        blocks += worst_tables(result.worst)
    blocks += confidence_blocks(result)
    if result.guarantee:
        blocks.append(f"Guarantee: {result.guarantee.sentence}")
    return [*blocks, *verdict_notes(result)]


def counts_table(result: Evaluation) -> Table:
    counts = result.counts
    numbers = (counts.pairs, counts.missed, counts.spurious, counts.ignored)
    return Table(
        "Matching", ["", "pairs", "missed", "spurious", "ignored"], [["all", *map(whole, numbers)]]
    )


def coverage_table(result: Evaluation) -> Table:
    of = dict.fromkeys(SIDES, "pairs: that side holds") | {
        "box": "pairs: all four sides hold",
        "inner": "pairs: the inner box is inside the object",
        "both": "pairs: both boxes hold",
        "objects": "all objects, misses included",
        "image": f"images: {percent(1 - result.beta)} of the objects covered",
        "recall": "an image's objects, on average",
        "detected": "all objects: paired with a detection",
    }
    rows: list[list[Cell]] = []
    for name, one in result.coverage.items():
        *numbers, mark = _share_cells(one)
        rows.append([name, *numbers, of[name], mark])
    for name, one in result.promised_coverage.items():
        if (
            result.guarantee
            and abs((one.observed or 0) - (result.coverage[name].observed or 0)) > 1e-9
        ):
            *numbers, mark = _share_cells(one)
            weighing = f"{name}, with each {unit_noun(result.guarantee)} counting once"
            rows.append([f"promised {name}", *numbers, weighing, mark])
    columns = ["", *_SHARE_COLUMNS, "share of", "mark"]
    return _trimmed(
        Table(f"Coverage, with 95% intervals over {plural(result.unit)}", columns, rows)
    )


def cost_blocks(result: Evaluation) -> list[Block]:
    title = "Area of the judged box beyond the true one"
    table = Table(title, ["", "mean over pairs"], [["excess area", share(result.excess_area)]])
    return [table, price_note(result.price)] if result.price else [table]


def slice_table(field: str, slices: list[Slice]) -> Table:
    by_side = slices[0].measure in SIDES
    rows: list[list[Cell]] = [
        [one.name, one.measure if by_side else "", *_share_cells(one.coverage)] for one in slices
    ]
    brief = None
    if len(slices) > _MOST_ROWS:  # those with the strongest evidence of low coverage
        order = sorted(range(len(slices)), key=lambda row: slices[row].coverage.high or 0)
        marked = [row for row in order[_MOST_ROWS:] if slices[row].coverage.below_target]
        brief = order[:_MOST_ROWS] + marked
    columns = [field, "weakest side", *_SHARE_COLUMNS, "mark"]
    title = f"By {'size (height)' if field == 'size' else field}: "
    title += "coverage of the weakest side" if by_side else f"{slices[0].measure} coverage"
    return _trimmed(Table(title, columns, rows, brief))


def worst_tables(worst: Worst) -> list[Block]:
    pairs: list[list[Cell]] = [
        [
            *(pair.image, pair.class_name, decimal(pair.score, 3), decimal(pair.nonconformity, 2)),
            *(pair.side, decimal(pair.sticks_out, 1), " ".join(f"{v:.5g}" for v in pair.truth)),
        ]
        for pair in worst.pairs
    ]
    images: list[list[Cell]] = [
        [
            one.image,
            "infinite" if one.nonconformity is None else decimal(one.nonconformity, 2),
            *(whole(one.objects), whole(one.uncovered)),
        ]
        for one in worst.images
    ]
    columns = ["image", "class", "score", "nonconformity", "side", "px outside", "true corners"]
    return [
        Table("Worst pairs (often label errors)", columns, pairs),
        Table("Worst images", ["image", "nonconformity", "objects", "uncovered"], images),
    ]


def runs_blocks(result: Runs) -> list[Block]:
    verdicts = [
        f"{run.title}: {note}"
        for run in result.runs
        for note in (*verdict_notes(run.evaluation), *omission_notes(run.evaluation))
        if run.evaluation.verdict or note != verdict(run.evaluation)
    ]
    guarantee = result.runs[0].evaluation.guarantee
    closing = (
        f"Guarantee: {guarantee.sentence}" if guarantee else verdict(result.runs[0].evaluation)
    )
    return [runs_table(result), closing, *verdicts]


def runs_table(result: Runs) -> Table:
    measures = dict.fromkeys(
        [*(result.runs[0].evaluation.promised or ["box"]), "objects", "detected"]
    )
    figures: dict[str, list[Spread | None]] = {
        **{name: [row.coverage[name] for row in result.rows] for name in measures},
        "excess area": [row.excess_area for row in result.rows],
        "D-ECE": [row.d_ece for row in result.rows],
        "D-UCE": [row.d_uce for row in result.rows],
        "D-ECE recalibrated": [row.d_ece_recalibrated for row in result.rows],
        "AP": [row.ap for row in result.rows],
    }
    columns = ["name", "runs"]
    rows: list[list[Cell]] = [[row.name, whole(row.runs)] for row in result.rows]
    for name, spreads in figures.items():
        number = share if name in measures or name == "excess area" else decimal
        for heading, part in ((name, "mean"), (f"{name} sd", "sd")):
            values = [getattr(spread, part, None) for spread in spreads]
            if any(value is not None for value in values):
                columns.append(heading)
                for row, value in zip(rows, values):
                    row.append(number(value))
    return Table("Coverage and confidence, as means over the runs of each name", columns, rows)


def _share_cells(one: Share) -> list[Cell]:
    target: Cell = "" if one.target is None else share(one.target)
    mark = "BELOW TARGET" if one.below_target else ""
    return [share(one.observed), share(one.low), share(one.high), target, whole(one.n), mark]


def _trimmed(table: Table) -> Table:
    """Without the columns that are blank in every row."""
    used = [at for at in range(len(table.columns)) if any(row[at] != "" for row in table.rows)]
    rows = [[row[at] for at in used] for row in table.rows]
    return Table(table.title, [table.columns[at] for at in used], rows, table.brief)
