from typing import Any

import click
from msgspec.structs import asdict

from cpb.cli import options
from cpb.cli.output import GATE_FAILED, log, note_left_out, show
from cpb.errors import DataError, UsageError


@options.command
@options.truths
@options.runs
@options.path("--margins", metavar="FILE", help="Without it, raw detections are judged.")
@click.option(
    "--check",
    is_flag=True,
    help="Exit 3 on low coverage or more misses, and 1 if the test is too small to tell.",
)
@options.table_format
def evaluate(
    gt: str | list[tuple[str, str]],
    dt: list[tuple[str, str]],
    margins: str | None,
    check: bool,
    format: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Measure coverage, excess area and confidence on labelled data.

    --dt is the detector's own file or the output of `apply`. With --margins, the matching
    settings and the unit come from the margin file.

    \b
    cpb evaluate --gt test.json --dt detections.json --margins margins.json --check
    cpb evaluate --gt test.json --dt fog=a.json --dt fog=b.json --dt snow=c.json
    """
    from cpb.display.evaluation import evaluation_blocks, runs_blocks
    from cpb.display.verdict import verdict
    from cpb.evaluation.verdict import FAILING
    from cpb.operations.evaluate import evaluate_runs

    if check and margins is None:
        raise UsageError("--check needs --margins, which has the target. Or use --min-coverage.")
    result = evaluate_runs(gt, dt, margins, **settings)
    evaluations = [run.evaluation for run in result.runs]
    for run in result.runs:
        note_left_out(run.evaluation.left_out, "Left out" + f" of {run.file}" * (len(dt) > 1))
    failed = any(one.failed_limits or (check and one.verdict in FAILING) for one in evaluations)
    unsettled = [run for run in result.runs if run.evaluation.verdict != "consistent"]
    error = None
    if check and unsettled and not failed:
        error = f"{unsettled[0].file}: {verdict(unsettled[0].evaluation)}"
    shown = evaluations[0] if len(dt) == 1 else result
    blocks = evaluation_blocks(evaluations[0]) if len(dt) == 1 else runs_blocks(result)
    show(asdict(shown) | ({"error": error} if error else {}), blocks, as_json, format)
    if error:
        log.error(f"Error: {error}")
        raise click.exceptions.Exit(DataError.exit_code)
    if failed:
        log.error("The check failed.")
        raise click.exceptions.Exit(GATE_FAILED)
