"""Whole processes timed side by side with cpb's peers. Linux only; `make bench` runs it.

A row is named WORKLOAD/WORK, such as large/match. To run only some rows, name them, their workload
or their work: `large/match large/ap`, `crowded` or `ap`.
"""

import argparse
import compileall
import json
import os
import sys
import timeit
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

import cpb
from benchmarks.formats import INPUTS
from benchmarks.processes import measure_costs, run
from benchmarks.real_data import print_table
from benchmarks.workloads import inputs
from cpb.render.blocks import decimal, whole

HERE = Path(__file__).parent
CPB = Path(sys.executable).with_name("cpb")
PACKAGES = {"hotcoco": "1.3.0", "ultrafast-pycocotools": "0.1.14", "puncc": "0.9.3"}
EVALUATORS = ("hotcoco", "ultrafast-pycocotools")
# Results may differ by this share. cpb lets an IoU that is exactly on a threshold pass, where the
# peers leave that to rounding, and `cpb match` does not settle equal scores by the files' order.
AGREEMENT = 1e-5

# The arguments of cpb for each kind of work.
WORK = {
    "match": "match --gt {gt} --dt {dt} --score-threshold 0 --matcher greedy",
    "parquet": "match --gt {gt_table} --dt {dt_table} --score-threshold 0 --matcher greedy",
    "hungarian": "match --gt {gt} --dt {dt} --score-threshold 0",
    "ap": "evaluate --gt {gt} --dt {dt} --ap",
    "calibrate": "calibrate --gt {gt} --dt {dt} -o {margins}",
    "evaluate": "evaluate --gt {gt} --dt {dt} --margins {margins}",
    "apply": "apply --margins {margins} --dt {dt} -o {out}/conformal.json",
    "additive": "calibrate --gt {gt} --dt {dt} --method additive",
    "level-image": "calibrate --gt {gt} --dt {dt} --level image --alpha 0.4",
    "level-pixel": "calibrate --gt {gt} --dt {dt} --level pixel --alpha 0.2",
    "label-sets": "calibrate --gt {gt} --dt {dt} --label-alpha 0.05",
    "cross-validate": "calibrate --gt {gt} --dt {dt} --report {out}/calibration.html",
    "export": "export --margins {margins} -o {out}/margins.onnx",
    "drift": "drift --margins {margins} --dt {dt}",
    "split": "split --gt {gt} --dt {dt} -o {out}/parts",
    "compare": "compare --gt {gt} --dt {dt} --alpha 0.1",
    "report": "report --gt {gt} --dt {dt} --margins {margins} -o {out}/report.html",
    "help": "--help",
}
# What the evaluators do beside each kind of work. Only match, parquet and ap are the same work.
EVALUATORS_WORK = {
    "match": "match",
    "parquet": "match",
    "hungarian": "match",
    "ap": "ap",
    "calibrate": "match",
    "evaluate": "match",
}
ON_FILES = [work for work in WORK if work not in ("help", "parquet")]
TOO_SLOW_FOR_LARGE = ("compare", "report", "cross-validate")
WORK_BY_WORKLOAD = {
    "large": ["parquet", *(work for work in ON_FILES if work not in TOO_SLOW_FOR_LARGE)],
    "large-bdd": ["match", "calibrate", "evaluate", "apply"],
    "tenth": ON_FILES,
    **{f"tenth-{format}": ["match", "calibrate"] for format in INPUTS},
    "many-classes": ON_FILES,
    "crowded": ON_FILES,
    "50-boxes": ["match", "ap", "level-image"],
    "500-boxes": ["match", "ap", "level-image"],
    "sample": [*ON_FILES, "help"],
}
WITH_EVALUATORS = ("large", "tenth", "many-classes", "crowded")
TEN_TIMES_SMALLER = {"large": "tenth", "500-boxes": "50-boxes"}
# The most time that cpb should take, as a ratio to the fastest evaluator.
TARGETS = {
    "large/parquet": 0.5,
    "large/match": 0.9,
    "large/ap": 0.9,
    "large/calibrate": 1.0,
    "large/evaluate": 1.3,
}


class Row(NamedTuple):
    workload: str
    work: str

    def __str__(self):
        return f"{self.workload}/{self.work}"


@cache
def prepare_inputs(folder, workload):
    if workload == "sample":
        return tuple(HERE.parent / f"sample_data/coco/test_{name}.json" for name in ("gt", "dt"))
    run([sys.executable, "-m", "benchmarks.workloads", folder, workload])
    return inputs(folder, workload)


@cache
def install_peer(folder, package):
    """The Python of an environment that has the package."""
    python = folder / package / "bin/python"
    if not python.exists():
        run([sys.executable, "-m", "venv", folder / package])
    run([python, "-m", "pip", "install", "--quiet", f"{package}=={PACKAGES[package]}"])
    return python


@cache
def prepare_margins(folder, workload):
    run(cpb_command(folder, Row(workload, "calibrate")))


def cpb_command(folder, row):
    if "--margins" in WORK[row.work]:
        prepare_margins(folder, row.workload)
    gt, dt = prepare_inputs(folder, row.workload)
    out = folder / "out" / row.workload
    paths = {"gt": gt, "dt": dt, "out": out, "margins": out / "margins.json"}
    paths |= {"gt_table": gt.with_suffix(".parquet"), "dt_table": dt.with_suffix(".parquet")}
    return (CPB, *(word.format(**paths) for word in WORK[row.work].split()))


def evaluator_commands(folder, row):
    if row.workload not in WITH_EVALUATORS or row.work not in EVALUATORS_WORK:
        return {}
    script, files = HERE / "peers/coco_evaluator.py", prepare_inputs(folder, row.workload)
    work = EVALUATORS_WORK[row.work]
    return {
        name: (install_peer(folder, name), script, name.replace("-", "_"), work, *files)
        for name in EVALUATORS
    }


def script_commands(folder, row):
    """What a user might write instead of the row's command."""
    gt, dt = prepare_inputs(folder, row.workload)
    scripts = HERE / "peers"
    if row == ("large", "match"):
        return {"json.load alone": (sys.executable, scripts / "plain_parse.py", gt, dt)}
    if row == ("large", "apply"):
        out = folder / "plain.json"
        return {"json and NumPy": (sys.executable, scripts / "plain_apply.py", dt, out)}
    if row == ("large", "additive"):
        return {"puncc": (install_peer(folder, "puncc"), scripts / "puncc_calibrate.py", gt, dt)}
    return {}


def check_agreement(row, command, evaluators):
    """Stop unless the evaluators find the pairs, or the AP, that cpb does."""
    if row.work not in ("match", "parquet", "ap") or not evaluators:
        return
    result = json.loads(run([*command, "--json"]))
    ours = result["ap"]["ap"] if row.work == "ap" else result["pairs"]
    theirs = {n: json.loads(run([*c, "--check"]).splitlines()[-1]) for n, c in evaluators.items()}
    print(f"{row}: cpb gives {ours}, and its peers {theirs}", file=sys.stderr)
    if any(abs(value - ours) > AGREEMENT * ours for value in theirs.values()):
        sys.exit("They disagree, so their times cannot be compared.")


def print_costs(ours, evaluators, scripts):
    """Each argument has an entry for each row: a cost, or costs by name."""

    def cells(cost):
        return [decimal(cost.seconds, 2), decimal(cost.cpu_seconds, 2), whole(cost.megabytes)]

    lines = [
        [f"{row}: {name}", *cells(cost)]
        for row in ours
        for name, cost in ({"cpb": ours[row]} | evaluators[row] | scripts[row]).items()
    ]
    title = f"Medians on {len(os.sched_getaffinity(0))} cores"
    print_table(title, ["", "s", "CPU s", "MB"], lines)


def print_ratios(ours, evaluators):
    def ratios(cost, other):
        return [decimal(one / two, 2) if two else "" for one, two in zip(cost, other)]

    to_best, to_smaller = [], []
    for row, cost in ours.items():
        if evaluators[row]:
            best = map(min, zip(*evaluators[row].values()))
            to_best.append([str(row), *ratios(cost, best), str(TARGETS.get(str(row), ""))])
        if (smaller := Row(TEN_TIMES_SMALLER.get(row.workload), row.work)) in ours:
            to_smaller.append([f"{row} to {smaller.workload}", *ratios(cost, ours[smaller])])
    columns = ["", "time", "CPU time", "memory"]
    if to_best:
        title = "Ratios to the better evaluator in each column"
        print_table(title, [*columns, "target for time"], to_best)
    if to_smaller:
        print_table("Ten times the input (the target for time is 12)", columns, to_smaller)


def print_array_times(margins):
    random = np.random.default_rng(0)
    for count, repeats in ((100, 2000), (1_000_000, 5)):
        corner = random.uniform(0, 600, (count, 2))
        boxes = np.c_[corner, corner + random.uniform(10, 200, (count, 2))]
        arrays = boxes, random.uniform(0.5, 1, count), random.integers(1, 11, count)
        times = timeit.repeat(partial(margins.apply, *arrays), number=1, repeat=repeats)
        print(f"Margins.apply on {count:,} boxes: {1000 * median(times):.3f} ms")


def print_memory_times(gt, dt):
    """`cpb.match` on each kind of data in memory."""
    import pandas

    truth, found = (json.loads(path.read_bytes()) for path in (gt, dt))
    true_rows, found_rows = (pandas.DataFrame(some) for some in (truth["annotations"], found))
    for rows in (true_rows, found_rows):
        rows[["x", "y", "width", "height"]] = rows.pop("bbox").tolist()

    def per_image(rows, **columns):
        boxes = np.c_[rows.x, rows.y, rows.x + rows.width, rows.y + rows.height]
        arrays = {"boxes": boxes} | {key: rows[name].to_numpy() for key, name in columns.items()}
        places = rows.groupby("image_id").indices
        chosen = (places.get(image["id"], np.arange(0)) for image in truth["images"])
        return [{key: values[some] for key, values in arrays.items()} for some in chosen]

    kinds = {
        "files": (gt, dt),
        "parsed JSON": (truth, found),
        "data frames": (true_rows, found_rows),
        "arrays for each image": (
            per_image(true_rows, labels="category_id"),
            per_image(found_rows, labels="category_id", scores="score"),
        ),
    }
    for kind, both in kinds.items():
        call = partial(cpb.match, *both, score_threshold=0, matcher="greedy")
        print(f"cpb.match on {kind}: {median(timeit.repeat(call, number=1, repeat=5)):.2f} s")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the inputs and the peers' environments")
    parser.add_argument("rows", nargs="*", help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each command")
    given = parser.parse_intermixed_args()
    every = [Row(name, work) for name, works in WORK_BY_WORKLOAD.items() for work in works]
    if unknown := set(given.rows) - {name for row in every for name in (str(row), *row)}:
        parser.error(f"no row is named {min(unknown)}. The rows: {', '.join(map(str, every))}")
    rows = [row for row in every if not given.rows or {str(row), *row} & set(given.rows)]
    return given.folder, rows, given.rounds


def main():
    folder, rows, rounds = parse_arguments()
    compileall.compile_dir(Path(cpb.__file__).parent, quiet=1)  # as an installation does
    ours = {row: cpb_command(folder, row) for row in rows}
    evaluators = {row: evaluator_commands(folder, row) for row in rows}
    scripts = {row: script_commands(folder, row) for row in rows}
    commands = []
    for row in rows:
        check_agreement(row, ours[row], evaluators[row])
        commands += [ours[row], *evaluators[row].values(), *scripts[row].values()]
    costs = measure_costs(dict.fromkeys(commands), rounds)

    def costs_of(named):
        return {name: costs[command] for name, command in named.items()}

    evaluators, scripts = ({r: costs_of(some[r]) for r in rows} for some in (evaluators, scripts))
    print_costs(costs_of(ours), evaluators, scripts)
    print_ratios(costs_of(ours), evaluators)
    if ("large", "apply") in rows:
        print_array_times(cpb.Margins.load(folder / "out/large/margins.json"))
    if ("tenth", "match") in rows:
        print_memory_times(*prepare_inputs(folder, "tenth"))


if __name__ == "__main__":
    main()
