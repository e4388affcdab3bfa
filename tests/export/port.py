"""docs/formula.md, step by step, in plain Python. It must use nothing of cpb."""

from math import ceil, exp, inf, log

OUTWARDS = (-1, -1, 1, 1)


def answer(parameters, boxes, scores, classes, image_sizes):
    label = next((one["label"] for one in parameters["classes"] if one["id"] == classes), -1)
    is_wanted = label >= 0 or (label == -1 and parameters["keeps_unlisted_classes"])
    kept = scores >= parameters["score_threshold"] and min(lengths(boxes)) > 0 and is_wanted
    size = image_sizes if all(image_sizes) else None
    outer, inner = (
        enlarge(parameters["rule"], boxes, scores, label, size) if kept else (boxes, None)
    )
    return kept, outer, inner, recalibrate(parameters["calibrator"], scores, label)


def clamp(value, low, high):
    return min(max(value, low), high)


def curve(points, value):
    xs, ys = points["x"], points["y"]
    if value < xs[0]:
        return ys[0]
    for x0, x1, y0, y1 in zip(xs, xs[1:], ys, ys[1:]):
        if value < x1:
            return y0 + (y1 - y0) * (value - x0) / (x1 - x0)
    return ys[-1]


def lengths(box):
    return box[2] - box[0], box[3] - box[1]


def centre(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def shift_and_scale(shape, box, score, label, j):
    w, h = lengths(box)
    across, along = (h, w) if j % 2 else (w, h)

    def size(powers):
        return across ** powers["across_power"] * along ** powers["along_power"]

    def standard(powers):
        return size(powers) * (1.15 - clamp(score, 0, 1)) ** powers["doubt_power"]

    match shape["kind"]:
        case "additive":
            return 0, 1
        case "multiplicative":
            return 0, across
        case "standard":
            return 0, standard(shape)
        case "powers":
            weight = curve(shape["by_score"], score) * shape["side_weights"][j]
            return shape["bias"][j] * across, size(shape) * weight
    assert shape["kind"] == "learned"
    features, base = shape["features"], standard(shape["base"])
    g = ((log(w) + log(h)) / 2, log(w) - log(h), *centre(box))
    limits = zip(g, *(features[key] for key in ("low", "high", "mean", "deviation")))
    z = [clamp((clamp(v, low, high) - mean) / by, -4, 4) for v, low, high, mean, by in limits]
    u = (1, *z, curve(features["score_rank"], score), z[0] ** 2 - 1)
    c = shape["by_class"][label] if 0 <= label < len(shape["by_class"]) else 0
    shift, log_scale = (
        sum(term * row[j] for term, row in zip(u, shape[key])) for key in ("shift", "log_scale")
    )
    return base * shift, base * exp(log_scale + c + curve(shape["by_log_height"], log(h)))


def move_sides(rule, box, score, label):
    band = sum(edge <= lengths(box)[1] + 1e-9 for edge in rule["size_bands"])
    member = {"class": label, "size": band, None: None}[rule["by"]]
    t = next((g for g in rule["groups"] if member in g["members"]), rule["groups"][0])["t"]
    outer, inner = [], []
    for j, d in enumerate(OUTWARDS):
        shift, scale = shift_and_scale(rule["shape"], box, score, label, j)
        outer.append(box[j] + d * (shift + t["outer"][j] * scale))
        if "inner" in t:
            inner.append(box[j] + d * (shift - t["inner"][j] * scale))
    outer[0::2], outer[1::2] = sorted(outer[0::2]), sorted(outer[1::2])
    return outer, inner


def zoom_of(sizes, box, size):
    def ratio(x, y, key):
        return max(x / sizes[key][0], y / sizes[key][1])

    if sizes is None:
        return 1
    if size:
        return max(ratio(*size, "largest"), min(ratio(*size, "smallest"), 1))
    reach = ratio(*(2 * c for c in centre(box)), "largest")
    return reach if reach > 2 else 1


def rounded(box, q, directions):
    nudges = [0 if v % 1 == 0 == box[j - 2] % 1 else 1e-9 for j, v in enumerate(box)]
    return [e * ceil((e * v + nudge) * q) / q for v, e, nudge in zip(box, directions, nudges)]


def enlarge(rule, box, score, label, size):
    inwards = [-d for d in OUTWARDS]
    outer, inner = move_sides(rule, box, score, label)
    zoom = zoom_of(rule["picture_sizes"], box, size)
    if zoom != 1:
        outer_2, inner_2 = move_sides(rule, [v / zoom for v in box], score, label)
        outer = [e * max(e * a, e * b * zoom) for a, b, e in zip(outer, outer_2, OUTWARDS)]
        inner = [e * max(e * a, e * b * zoom) for a, b, e in zip(inner, inner_2, inwards)]
    q = 100 if max(lengths(box)) > 2 else 10_000_000
    outer, inner = rounded(outer, q, OUTWARDS), rounded(inner, q, inwards)
    if rule["border_overhang"] is not None:
        o = rule["border_overhang"] * max(zoom, 1)
        for j, middle in enumerate(centre(box) * 2):
            if middle > 0:
                outer[j] = max(outer[j], -o)
            if size and middle < size[j % 2]:
                outer[j] = min(outer[j], size[j % 2] + (o + 0.01))
    if rule["clip"]:
        outer = [clamp(v, 0, size[j % 2] if size else inf) for j, v in enumerate(outer)]
        inner = [clamp(v, 0, size[j % 2]) for j, v in enumerate(inner)] if size else []
    return outer, inner if inner and min(lengths(inner)) > 0 else None


def recalibrate(calibrator, score, label):
    if calibrator is None:
        return score
    chosen, floor = (
        calibrator["by_label"].get(str(label), calibrator["pooled"]),
        calibrator["floor"],
    )

    def m(value):
        if chosen["kind"] == "isotonic":
            return curve(chosen, value)
        p = clamp(value, 1e-7, 1 - 1e-7)
        return 1 / (1 + exp(-(chosen["a"] * log(p / (1 - p)) + chosen["b"])))

    if score >= floor:
        r = m(score)
    elif calibrator["below_floor"]:
        r = min(m(floor), curve(calibrator["below_floor"], score))
    else:
        r = m(floor) * score / floor
    return 0.9999 * r + 0.0001 * score
