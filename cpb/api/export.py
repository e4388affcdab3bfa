import hashlib
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import cpb.render.export  # noqa: F401 (says how the result is shown)
from cpb import __version__
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.io.export.cases import count_disagreements, make_cases
from cpb.io.export.interface import Inputs, Outputs
from cpb.io.export.parameters import Parameters, parameters_of
from cpb.io.export.result import ExportResult
from cpb.io.export.vectors import encode_vectors
from cpb.settings.reading import ReadingSettings
from cpb.support import files
from cpb.support.errors import DataError, UsageError
from cpb.support.paths import PathLike, is_stream


def export(
    margins: Margins | PathLike, output: PathLike, *, config: PathLike | None = None, **options: Any
) -> ExportResult:
    """Write the margins as an ONNX graph (`output` ends in .onnx), or as test vectors (.json)."""
    is_graph = _asks_for_graph(output)
    path = None if isinstance(margins, Margins) else margins
    files.protect([path, config], output)
    loaded, settings = with_margins("export", margins, options, config)
    parameters, metadata = parameters_of(loaded, settings), _metadata(loaded, path)
    inputs = make_cases(parameters, loaded.summary)
    expected = _own_answer(loaded, inputs, settings)
    if is_graph:
        content, difference = _build_checked_graph(parameters, metadata, inputs, expected)
    else:
        content, difference = encode_vectors(parameters, metadata, inputs, expected), None
    files.write(output, [content])
    return ExportResult(
        str(output),
        "onnx" if is_graph else "vectors",
        metadata["guarantee"],
        metadata["margins_sha256"],
        parameters.classes,
        len(inputs.boxes),
        difference,
    )


def _asks_for_graph(output: PathLike) -> bool:
    suffix = Path(output).suffix.lower()
    if suffix not in (".onnx", ".json"):
        raise UsageError(
            f"The name {output} does not say what to write. End it in .onnx for a graph, or in "
            ".json for test vectors."
        )
    if suffix == ".onnx" and not (find_spec("ndonnx") and find_spec("onnxruntime")):
        raise UsageError(
            f"Writing {output} needs cpb's extra for ONNX: pip install 'conformal-boxes[onnx]'"
        )
    return suffix == ".onnx"


def _metadata(margins: Margins, path: PathLike | None) -> dict[str, str]:
    """Margins that are not from a file have the hash of the file that `save` would write."""
    if path is None or is_stream(path):
        digest = hashlib.sha256(margins.encoded()).hexdigest()
    else:
        digest = files.digest(Path(path))
    guarantee = margins.guarantee
    caveat = {"caveat": guarantee.caveat} if guarantee.caveat else {}
    return {
        "guarantee": guarantee.sentence,
        "assumption": guarantee.assumption,
        "basis": guarantee.basis,
        **caveat,
        "margins_sha256": digest,
    }


def _own_answer(margins: Margins, inputs: Inputs, settings: ReadingSettings) -> Outputs:
    answer = margins.apply(
        inputs.boxes,
        inputs.scores,
        inputs.classes,
        np.where(inputs.image_sizes > 0, inputs.image_sizes, np.nan),
        class_offset=settings.class_offset,
        dt_classes=settings.dt_classes,
    )
    return Outputs(answer.boxes, answer.scores, answer.kept, answer.inner)


def _build_checked_graph(
    parameters: Parameters, metadata: dict[str, str], inputs: Inputs, expected: Outputs
) -> tuple[bytes, float]:
    """The graph, and the largest difference between its boxes and the `expected` ones."""
    from cpb.io.export.graph import build_graph, run_graph

    names = msgspec.json.encode({one.id: one.name for one in parameters.classes}).decode()
    graph = build_graph(parameters, metadata | {"classes": names}, __version__)
    actual = run_graph(graph, inputs)
    if wrong := count_disagreements(inputs, expected, actual):
        raise DataError(
            f"On ONNX Runtime, the graph disagrees with cpb on {wrong:,} of {len(inputs.boxes):,} "
            "test detections, so it was not written. Upgrade ndonnx and onnxruntime; if that does "
            "not help, report it with the margin file."
        )
    return graph, float(np.abs(actual.conformal_boxes - expected.conformal_boxes).max())
