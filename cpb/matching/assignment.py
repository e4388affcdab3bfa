"""Choosing among candidate pairs, so that each box is in one pair at most.

An edge is a candidate pair. Both rules take their edges best first, and settle ties by that order.
"""

import numpy as np

from cpb.matching.overlaps import Edges
from cpb.support.arrays import Floats, Ints, Mask, batches, mask_of_rows, run_starts

_DOMINANCE_ROUNDS = 3
_LEAST_SHARE_SETTLED_PER_ROUND = 0.25
# Nearly all components are this small, and importing the solver takes longer than most runs do.
_MOST_EDGES_TO_ENUMERATE = 16
_LARGEST_DENSE_PROBLEM = 250_000


def uncontested(edges: Edges) -> Mask:
    """The edges whose two boxes have no other edge. Most are."""
    alone: Mask = (np.bincount(edges.detection)[edges.detection] == 1) & (
        np.bincount(edges.truth)[edges.truth] == 1
    )
    return alone


def greedy(edges: Edges) -> Edges:
    """Go down the list and take every edge whose two boxes are still free."""
    taken = []
    # A round takes, all at once, the edges that come first for both their boxes. In a pile of
    # boxes that is one edge a round, and going down the list once is far quicker.
    while count := len(edges.iou):
        taken.append(edges.take(_is_first(edges.detection) & _is_first(edges.truth)))
        edges = _without_boxes_of(edges, taken[-1])
        if count - len(edges.iou) < _LEAST_SHARE_SETTLED_PER_ROUND * count:
            break
    return Edges.joined([*taken, edges.take(_take_one_by_one(edges))])


def _take_one_by_one(edges: Edges) -> Ints:
    used_detections, used_truths, taken = set(), set(), []
    for row, (detection, truth) in enumerate(zip(edges.detection.data, edges.truth.data)):
        if detection not in used_detections and truth not in used_truths:
            used_detections.add(detection)
            used_truths.add(truth)
            taken.append(row)
    return np.array(taken, np.int64)


def hungarian(edges: Edges) -> Edges:
    """The edges with the largest total IoU."""
    taken = []
    for _ in range(_DOMINANCE_ROUNDS):
        # If an edge's IoU is at least the sum of the next best IoUs of its two boxes, some optimal
        # assignment has it. Taking such edges first leaves little for the solvers.
        first_detection, first_truth = _is_first(edges.detection), _is_first(edges.truth)
        rivals = _second_best_iou(edges.detection, edges.iou, first_detection)
        rivals += _second_best_iou(edges.truth, edges.iou, first_truth)
        taken.append(edges.take(first_detection & first_truth & (edges.iou >= rivals)))
        edges = _without_boxes_of(edges, taken[-1])
    if len(edges.iou):
        taken.append(edges.take(_solve_components(edges)))
    return Edges.joined(taken)


def _first_edge(box: Ints) -> Ints:
    """For each edge, the first edge that has the same box."""
    first = np.full(int(box.max(initial=0)) + 1, len(box))
    np.minimum.at(first, box, np.arange(len(box)))
    return first[box]


def _is_first(box: Ints) -> Mask:
    is_first: Mask = _first_edge(box) == np.arange(len(box))
    return is_first


def _second_best_iou(box: Ints, iou: Floats, is_first: Mask) -> Floats:
    best = np.zeros(int(box.max(initial=0)) + 1)
    np.maximum.at(best, box[~is_first], iou[~is_first])
    return best[box]


def _without_boxes_of(edges: Edges, taken: Edges) -> Edges:
    used = mask_of_rows(taken.detection, int(edges.detection.max(initial=0)) + 1)[edges.detection]
    used |= mask_of_rows(taken.truth, int(edges.truth.max(initial=0)) + 1)[edges.truth]
    return edges.take(~used)


def _solve_components(edges: Edges) -> Ints:
    """The optimal edges, from one assignment problem for each connected component of boxes."""
    count = len(edges.iou)
    rows, columns = _first_edge(edges.truth), _first_edge(edges.detection)
    component = _find_components(rows, columns)
    order = np.argsort(component, kind="stable")
    starts = run_starts(component[order])
    sizes = np.diff(starts, append=count)

    def number_within_component(first: Ints) -> Ints:
        """Number the boxes of each component from 0. `first` has each box's first edge."""
        number = np.empty(count, np.int64)
        seen = np.cumsum(first[order] == order)
        number[order] = seen - np.repeat(seen[starts], sizes)
        return number[first[order]]

    local = Edges(
        number_within_component(columns), number_within_component(rows), edges.iou[order].round(10)
    )
    small = np.flatnonzero(sizes <= _MOST_EDGES_TO_ENUMERATE)
    chosen = [
        _solve_by_enumeration(local, starts[small[batch]], sizes[small[batch]])
        for batch in batches(sizes[small] ** 2, 1 << 17)
    ]
    for large in np.flatnonzero(sizes > _MOST_EDGES_TO_ENUMERATE):
        members = starts[large] + np.arange(sizes[large])
        chosen.append(members[_solve_with_scipy(local.take(members))])
    return order[np.concatenate(chosen)]


def _find_components(rows: Ints, columns: Ints) -> Ints:
    """For each edge, the first edge that it is connected to through shared boxes."""
    component = rows.copy()
    while (apart := component != component[columns]).any():
        ends = component[apart], component[columns[apart]]
        np.minimum.at(component, np.maximum(*ends), np.minimum(*ends))
        while ((joined := component[component]) != component).any():
            component = joined
    return component


def _solve_by_enumeration(edges: Edges, starts: Ints, sizes: Ints) -> Ints:
    """Try every matching of many small components at once.

    Each row below is one matching: its component, the boxes `used` and the edges `taken` as bit
    masks, and its `total` IoU. A step adds a copy of each row that can take one more edge.
    """
    boxes = (1 << edges.truth) | (1 << (edges.detection + _MOST_EDGES_TO_ENUMERATE))
    component = np.arange(len(starts))
    used, taken, total = (
        np.zeros_like(component),
        np.zeros_like(component),
        np.zeros(len(component)),
    )
    for step in range(int(sizes.max(initial=0))):
        edge = starts[component] + np.minimum(step, sizes[component] - 1)
        fits = np.flatnonzero((step < sizes[component]) & (used & boxes[edge] == 0))
        component = np.append(component, component[fits])
        used = np.append(used, used[fits] | boxes[edge[fits]])
        taken = np.append(taken, taken[fits] | (1 << step))
        total = np.append(total, total[fits] + edges.iou[edge[fits]])
    order = np.lexsort((-total, component))
    best = taken[order[run_starts(component[order])]]
    which, steps = np.nonzero((best[:, None] >> np.arange(_MOST_EDGES_TO_ENUMERATE)) & 1)
    chosen: Ints = starts[which] + steps
    return chosen


def _solve_with_scipy(edges: Edges) -> Mask:
    from scipy.optimize import linear_sum_assignment

    column, row, weight = edges
    height, width = int(row.max()) + 1, int(column.max()) + 1
    if height * width <= _LARGEST_DENSE_PROBLEM:
        weights = np.zeros((height, width))
        weights[row, column] = weight
        matched, to = linear_sum_assignment(weights, maximize=True)
    else:
        matched, to = _solve_sparse(row, column, weight, height, width)
    partner = np.full(height, -1)
    partner[matched] = to
    chosen: Mask = partner[row] == column
    return chosen


def _solve_sparse(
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
