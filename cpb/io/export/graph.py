"""Tracing the rule into an ONNX graph, and running that. Importing this needs the onnx extra."""

from collections.abc import Mapping
from typing import Any

import ndonnx
import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]

from cpb.data.boxes import Boxes, is_empty
from cpb.data.classes import UNLISTED
from cpb.io.export.interface import Inputs, Outputs
from cpb.io.export.parameters import DetectorClass, Parameters
from cpb.support.arrays import Ints
from cpb.support.tracing import count_at_or_below, look_up_rows, namespace

_ONLY_ERRORS = 3  # ONNX Runtime's level of logging


def build_graph(parameters: Parameters, metadata: Mapping[str, str], version: str) -> bytes:
    """The bytes of an ONNX file. `version` is cpb's."""
    arguments: dict[str, Any] = {
        "boxes": ndonnx.argument(shape=("n", 4), dtype=ndonnx.float64),
        "scores": ndonnx.argument(shape=("n",), dtype=ndonnx.float64),
        "classes": ndonnx.argument(shape=("n",), dtype=ndonnx.int64),
        "image_sizes": ndonnx.argument(shape=("n", 2), dtype=ndonnx.float64),
    }
    results: dict[str, Any] = _trace(parameters, Inputs(**arguments)).by_name()
    # The prefix keeps the inner names apart from those of a detector's graph that this one joins.
    model = onnx.compose.add_prefix(
        ndonnx.build(arguments, results), "cpb/", rename_inputs=False, rename_outputs=False
    )
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "n"
    model.producer_name, model.producer_version = "cpb", version
    onnx.helper.set_model_props(model, dict(metadata))
    encoded: bytes = model.SerializeToString()
    return encoded


def run_graph(graph: bytes, inputs: Inputs) -> Outputs:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _ONLY_ERRORS
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return Outputs(**dict(zip(names, session.run(names, inputs._asdict()))))


def _trace(parameters: Parameters, inputs: Inputs) -> Outputs:
    """`Margins.apply` without its checks, since a graph cannot raise an error."""
    boxes, scores, classes, sizes = inputs
    xp, rule, calibrator = namespace(boxes), parameters.rule, parameters.calibrator
    label = _look_up_labels(parameters.classes, classes)
    total = boxes[:, 0] + boxes[:, 1] + boxes[:, 2] + boxes[:, 3] + scores
    kept = (
        (xp.abs(total) < np.inf)  # false if any of the five is NaN or infinite
        & (scores >= parameters.score_threshold)
        & (label >= (UNLISTED if parameters.keeps_unlisted_classes else 0))
        & ~is_empty(boxes)
    )
    has_size = (sizes[:, 0] > 0) & (sizes[:, 1] > 0)
    found = Boxes(boxes, xp.zeros_like(label), label, scores)
    outer, inner, _ = rule.enlarge_block(found, xp.where(has_size[:, None], sizes, np.nan))
    if inner is not None:
        # An inner box that could not be clipped may reach beyond its clipped object.
        has_inner = kept & has_size if rule.clip else kept
        inner = xp.where(has_inner[:, None], inner, np.nan)
    new_scores = scores if calibrator is None else calibrator.recalibrate(scores, label)
    return Outputs(xp.where(kept[:, None], outer, boxes), new_scores, kept, inner)


def _look_up_labels(known: list[DetectorClass], classes: Ints) -> Ints:
    ids, labels = np.array([(one.id, one.label) for one in known], np.int64).T
    row = count_at_or_below(ids[1:], classes)
    is_known = look_up_rows(ids, row) == classes
    return namespace(classes).where(is_known, look_up_rows(labels, row), UNLISTED)
