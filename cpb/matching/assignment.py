"""Choosing among candidate pairs, so that each box is in one pair at most.

Both rules take their edges best first, and settle ties by that order.
"""

import numpy as np

from cpb.arrays import marked, run_starts
from cpb.boxes import Floats, Ints, Mask
from cpb.matching.overlaps import Edges

_DOMINANCE_ROUNDS = 3
_LARGEST_DENSE_PROBLEM = 250_000


def uncontested(edges: Edges) -> Mask:
    """The edges whose two boxes have no other edge. Most are."""
    alone: Mask = (np.bincount(edges.detection)[edges.detection] == 1) & (
        np.bincount(edges.truth)[edges.truth] == 1
    )
    return alone


def greedy(edges: Edges) -> Edges:
    """Go down the list and take every edge whose two boxes are still free."""
    taken = [edges.take(np.arange(0))]
    while len(edges.iou):
        leading = _is_first(edges.detection) & _is_first(edges.truth)
        taken.append(edges.take(leading))
        edges = _without_boxes_of(edges, taken[-1])
    return Edges.joined(taken)


def hungarian(edges: Edges) -> Edges:
    """The edges with the largest total IoU."""
    taken = []
    for _ in range(_DOMINANCE_ROUNDS):
        # An edge that outweighs the best rivals of both its boxes together is in an optimum.
        first_detection, first_truth = _is_first(edges.detection), _is_first(edges.truth)
        rivals = _runner_up(edges.detection, edges.iou, first_detection)
        rivals += _runner_up(edges.truth, edges.iou, first_truth)
        taken.append(edges.take(first_detection & first_truth & (edges.iou >= rivals)))
        edges = _without_boxes_of(edges, taken[-1])
    if len(edges.iou):
        taken.append(edges.take(_solved(edges)))
    return Edges.joined(taken)


def _first_edge(box: Ints) -> Ints:
    """For each edge, the first edge that has the same box."""
    first = np.full(int(box.max(initial=0)) + 1, len(box))
    np.minimum.at(first, box, np.arange(len(box)))
    return first[box]


def _is_first(box: Ints) -> Mask:
    is_first: Mask = _first_edge(box) == np.arange(len(box))
    return is_first


def _runner_up(box: Ints, iou: Floats, is_first: Mask) -> Floats:
    best = np.zeros(int(box.max(initial=0)) + 1)
    np.maximum.at(best, box[~is_first], iou[~is_first])
    return best[box]


def _without_boxes_of(edges: Edges, taken: Edges) -> Edges:
    used = marked(taken.detection, int(edges.detection.max(initial=0)) + 1)[edges.detection]
    used |= marked(taken.truth, int(edges.truth.max(initial=0)) + 1)[edges.truth]
    return edges.take(~used)


def _solved(edges: Edges) -> Ints:
    """The optimal edges, from one assignment problem for each connected tangle of boxes."""
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(edges.iou)
    rows, columns = _first_edge(edges.truth), _first_edge(edges.detection)
    graph = coo_array((np.ones(count, bool), (rows, columns)), shape=(count, count))
    tangle = connected_components(graph, directed=False)[1][rows]
    order = np.argsort(tangle, kind="stable")
    starts = run_starts(tangle[order])
    sizes = np.diff(starts, append=count)

    def numbered_in_tangle(first: Ints) -> tuple[Ints, list[int]]:
        number = np.empty(count, np.int64)
        is_new = first[order] == order
        seen = np.cumsum(is_new)
        number[order] = seen - np.repeat(seen[starts], sizes)
        return number[first[order]], np.add.reduceat(is_new, starts).tolist()

    (row, heights), (column, widths) = numbered_in_tangle(rows), numbered_in_tangle(columns)
    weight = edges.iou[order]
    chosen = np.zeros(count, bool)
    for start, size, height, width in zip(starts.tolist(), sizes.tolist(), heights, widths):
        part = slice(start, start + size)
        partner = np.full(height, -1)
        if height * width <= _LARGEST_DENSE_PROBLEM:
            weights = np.zeros((height, width))
            weights[row[part], column[part]] = weight[part]
            matched, to = linear_sum_assignment(weights, maximize=True)
        else:
            matched, to = _sparse_optimum(row[part], column[part], weight[part], height, width)
        partner[matched] = to
        chosen[part] = partner[row[part]] == column[part]
    return order[chosen]


def _sparse_optimum(
    row: Ints, column: Ints, weight: Floats, height: int, width: int
) -> tuple[Ints, Ints]:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # The solver pairs every row, so each gets a spare column worth nothing. Whole-number costs
    # keep its arithmetic exact.
    spare = np.arange(height)
    costs = np.round(2**30 * (2 - np.concatenate([weight, np.zeros(height)])))
    rows = np.concatenate([row, spare]).astype(np.int32)
    columns = np.concatenate([column, width + spare]).astype(np.int32)
    graph = csr_array((costs, (rows, columns)))
    matched, to = min_weight_full_bipartite_matching(graph)
    return matched.astype(np.int64), to.astype(np.int64)
