"""What `export` wrote, for people."""

from cpb.io.export.result import ExportResult
from cpb.render.blocks import Block, blocks_of
from cpb.support.text import listed


@blocks_of.register
def export_blocks(result: ExportResult) -> list[Block]:
    cases = f"{result.cases:,} test detections"
    if result.kind == "vectors":
        answer = (
            f"Wrote the rule's parameters, and {cases} with cpb's answers, to {result.output}. "
            "docs/formula.md gives the formula."
        )
    else:
        gap = result.largest_difference
        boxes = f"cpb's own boxes to within {gap:.2g} px" if gap else "exactly cpb's own boxes"
        answer = f"Wrote {result.output}. On ONNX Runtime it gave {boxes} for {cases}."
    classes = listed(f"{one.id} {one.name}" for one in result.classes)
    ids = (
        f"It reads class ids as {classes}. If your detector numbers them otherwise, export again "
        "with --dt-classes or --class-offset."
    )
    return [answer, ids, result.guarantee]
