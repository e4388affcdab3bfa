from typing import Annotated, Any

from msgspec.structs import asdict

from cpb.cli.options import Runs, Truths, named_paths, named_truths, path_option, switch
from cpb.cli.output import GATE_FAILED, Output, log, note_left_out
from cpb.support.errors import DataError, UsageError

_MARGINS = path_option("--margins", metavar="FILE", help="Without it, raw detections are judged.")
_CHECK = switch(
    "--check", "Exit 3 on low coverage or more misses, and 1 if the test is too small to tell."
)


def evaluate(
    out: Output,
    gt: Truths,
    dt: Runs,
    margins: Annotated[str | None, _MARGINS] = None,
    check: Annotated[bool, _CHECK] = False,
    **settings: Any,
) -> int:
    """Measure on labelled data whether the guarantee holds.

    --dt is the detector's own file or the output of `apply`. With --margins, the matching
    settings and the unit come from the margin file.

    cpb evaluate --gt test.json --dt detections.json --margins margins.json --check
    cpb evaluate --gt test.json --dt fog=a.json --dt fog=b.json --dt snow=c.json
    """
    from cpb.api.evaluate import evaluate_runs
    from cpb.evaluation.verdict import FAILING
    from cpb.render.verdict import verdict

    if check and margins is None:
        raise UsageError("--check needs --margins, which has the target. Or use --min-coverage.")
    result = evaluate_runs(named_truths(gt), named_paths(dt), margins, **settings)
    for run in result.runs:
        opening = f"Left out of {run.file}" if len(dt) > 1 else "Left out"
        note_left_out(run.evaluation.left_out, opening)
    evaluations = [run.evaluation for run in result.runs]
    shown = evaluations[0] if len(dt) == 1 else result
    if any(one.failed_limits or (check and one.verdict in FAILING) for one in evaluations):
        out.show(shown)
        log.error("The check failed.")
        return GATE_FAILED
    for run in result.runs:
        if check and run.evaluation.verdict != "consistent":
            error = f"{run.file}: {verdict(run.evaluation)}"
            out.show(shown, asdict(shown) | {"error": error})
            log.error(f"Error: {error}")
            return DataError.exit_code
    out.show(shown)
    return 0
