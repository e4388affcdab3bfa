"""An evaluation, for people."""

from cpb.data.boxes import SIDES
from cpb.evaluation.result import Evaluation
from cpb.evaluation.runs import Runs, Spread
from cpb.evaluation.shares import Share
from cpb.evaluation.slices import Slice
from cpb.evaluation.worst import Worst
from cpb.render.blocks import Block, Cell, Label, Table, blocks_of, decimal, share, whole
from cpb.render.confidence import confidence_blocks, omission_notes
from cpb.render.html import BELOW_TARGET
from cpb.render.margins import cost_note, unit_noun
from cpb.render.matches import counts_table
from cpb.render.measures import measure_label
from cpb.render.verdict import verdict_notes
from cpb.support.text import plural

_MOST_ROWS = 12
_SHARE_COLUMNS = ["observed", "low", "high", "target", Label("out of", "n")]


@blocks_of.register
def evaluation_blocks(result: Evaluation) -> list[Block]:
    blocks: list[Block] = [*verdict_notes(result)]
    if result.guarantee:
        blocks.append(f"Guarantee: {result.guarantee.sentence}")
    blocks += coverage_blocks(result)
    blocks += [
        slice_table(field, some, result.beta) for field, some in result.slices.items() if some
    ]
    shares = [one.coverage for some in result.slices.values() for one in some]
    if any(one.target and (one.high or 1) < one.target and not one.below_target for one in shares):
        blocks.append(
            "A slice that is low but not marked could be so by chance, given the number of slices "
            "and the luck of the calibration."
        )
    if result.worst:
        blocks += worst_tables(result.worst)
    return blocks + confidence_blocks(result)


def coverage_blocks(result: Evaluation) -> list[Block]:
    area = [Label("a detected object's box is larger than the object by", "excess area")]
    title = Label("Excess area", "Area of the judged box beyond the true one")
    blocks: list[Block] = [
        _coverage_table(result),
        Table(title, ["", Label("mean", "mean over pairs")], [[*area, share(result.excess_area)]]),
        counts_table("Matching", "", {"all": result.counts}),
    ]
    return [*blocks, cost_note(result.price)] if result.price else blocks


def _coverage_table(result: Evaluation) -> Table:
    rows: list[list[Cell]] = []
    for name, one in result.coverage.items():
        rows.append([measure_label(name, result.beta), *_share_cells(one)])
        promised, guarantee = result.promised_coverage.get(name), result.guarantee
        if promised is None or guarantee is None:
            continue
        noun = unit_noun(guarantee)
        words = f"  the same, with each {noun} counting once (as promised)"
        if guarantee.chance:
            words = f"  {plural(noun)} that reach that target (as promised)"
        if guarantee.chance or abs((promised.observed or 0) - (one.observed or 0)) > 1e-9:
            rows.append([Label(words, f"promised {name}"), *_share_cells(promised)])
    title = f"Coverage, with 95% intervals over {plural(result.unit)}"
    return Table(title, ["", *_SHARE_COLUMNS, "mark"], rows).without_blank_columns()


def slice_table(field: str, slices: list[Slice], beta: float) -> Table:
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
    by, measure = f"By {'size (height)' if field == 'size' else field}", slices[0].measure
    title = Label(f"{by}: {measure_label(measure, beta)}", f"{by}: {measure} coverage")
    if by_side:
        title = Label(*[f"{by}: coverage of the weakest side"] * 2)
    return Table(title, columns, rows, brief).without_blank_columns()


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
        Table(
            Label(
                "Objects that stick out furthest (often label errors)",
                "Worst pairs (often label errors)",
            ),
            columns,
            pairs,
        ),
        Table("Worst images", ["image", "nonconformity", "objects", "uncovered"], images),
    ]


@blocks_of.register
def runs_blocks(result: Runs) -> list[Block]:
    verdicts = [
        f"{run.title}: {note}"
        for run in result.runs
        for note in (*verdict_notes(run.evaluation), *omission_notes(run.evaluation))
    ]
    guarantee = result.runs[0].evaluation.guarantee
    promise = [f"Guarantee: {guarantee.sentence}"] if guarantee else []
    return [*verdicts, *promise, runs_table(result)]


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
    mark = BELOW_TARGET if one.below_target else ""
    return [share(one.observed), share(one.low), share(one.high), target, whole(one.n), mark]
