"""Whole processes timed side by side with cpb's peers. Linux only; `make bench` runs it.

Usage: python -m benchmarks.speed FOLDER   (inputs and the peers' environments are kept there)
"""

import compileall
import os
import shutil
import subprocess
import sys
import time
import timeit
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np

import cpb
from benchmarks.real_data import print_table
from cpb.render.blocks import decimal, whole

ROUNDS = 5
PEERS = {"hotcoco": "hotcoco==1.3.0", "puncc": "puncc==0.9.3"}
HERE, FOLDER = Path(__file__).parent, Path(sys.argv[1])
CPB = Path(sys.executable).with_name("cpb")


def peer(name, script):
    python = FOLDER / name / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", FOLDER / name], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", PEERS[name]], check=True)
    return [python, HERE / "peers" / script]


def inputs(workload):
    return ["--gt", FOLDER / workload / "gt.json", "--dt", FOLDER / workload / "dt.json"]


def commands(files, name, every=True):
    """cpb's commands on one pair of files, in an order in which each finds what it needs."""
    out = FOLDER / "out"
    margins = ["--margins", out / f"{name}.json"]
    found = {
        "match": [CPB, "match", *files],
        "calibrate": [CPB, "calibrate", *files, "-o", margins[1]],
        "apply": [CPB, "apply", *margins, *files[2:], "-o", out / "conformal.json"],
        "evaluate": [CPB, "evaluate", *files, *margins],
    }
    if every:
        found |= {
            "calibrate, additive": [CPB, "calibrate", *files, "--method", "additive"],
            "calibrate, level image": [
                CPB,
                "calibrate",
                *files,
                "--level",
                "image",
                "--alpha",
                "0.4",
            ],
            "drift": [CPB, "drift", *margins, *files[2:]],
            "split": [CPB, "split", *files, "-o", out / "parts"],
        }
    if every and not name.startswith("large"):
        found["compare"] = [CPB, "compare", *files, "--alpha", "0.1"]
        found["report"] = [CPB, "report", *files, *margins, "-o", out / "report.html"]
    return {f"{name}: {work}": command for work, command in found.items()}


def start(command):
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def seconds(command):
    began = time.perf_counter()
    if start(command).wait():
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return time.perf_counter() - began


def megabytes(command):
    """The peak memory of a process with its workers, counting shared pages once."""

    def kilobytes(pid):
        with suppress(OSError, IndexError):
            own = Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            return int(own) + sum(map(kilobytes, children))
        return 0

    process, peak = start(command), 0
    while process.poll() is None:
        peak = max(peak, kilobytes(process.pid))
        time.sleep(0.005)
    return round(peak / 1000)


def array_api():
    margins, random = cpb.Margins.load(FOLDER / "out/large.json"), np.random.default_rng(0)
    for count, repeats in ((100, 2000), (1_000_000, 5)):
        corner = random.uniform(0, 600, (count, 2))
        boxes = np.c_[corner, corner + random.uniform(10, 200, (count, 2))]
        arrays = boxes, random.uniform(0.5, 1, count), random.integers(1, 11, count)
        times = timeit.repeat(lambda given=arrays: margins.apply(*given), number=1, repeat=repeats)
        print(f"Margins.apply on {count:,} boxes: {1000 * median(times):.3f} ms")


def main():
    subprocess.run([sys.executable, "-m", "benchmarks.workloads", FOLDER], check=True)
    compileall.compile_dir(Path(cpb.__file__).parent, quiet=1)  # as an installation does
    large, sample = inputs("large"), HERE.parent / "sample_data/coco"
    hotcoco, out = peer("hotcoco", "hotcoco_match.py"), FOLDER / "out"
    shutil.rmtree(out, ignore_errors=True)
    runs = commands(large, "large") | {
        "large: hotcoco": [*hotcoco, *large[1::2]],
        "large: puncc": [*peer("puncc", "puncc_calibrate.py"), *large[1::2]],
        "large: plain apply": [
            sys.executable,
            HERE / "peers/plain_apply.py",
            large[3],
            out / "plain",
        ],
        "large: json.load": [sys.executable, HERE / "peers/plain_parse.py", *large[1::2]],
    }
    runs |= commands(inputs("large-bdd"), "large-bdd", every=False)
    for name in ("tenth", "many-classes", "crowded"):
        runs |= commands(inputs(name), name) | {f"{name}: hotcoco": [*hotcoco, *inputs(name)[1::2]]}
    runs |= commands(["--gt", sample / "test_gt.json", "--dt", sample / "test_dt.json"], "sample")
    runs["cpb --help"] = [CPB, "--help"]

    memory = {name: megabytes(command) for name, command in runs.items()}  # also warms the caches
    times = {name: [] for name in runs}
    for _ in range(ROUNDS):  # in turns, so that a slow minute falls on all alike
        for name, command in runs.items():
            if sum(times[name]) < 25:
                times[name].append(seconds(command))
    taken = {name: median(some) for name, some in times.items()}
    rows = [[name, decimal(taken[name], 2), whole(memory[name])] for name in runs]
    print_table(f"Median times on {len(os.sched_getaffinity(0))} cores", ["", "s", "MB"], rows)

    size = {
        name: sum(f.stat().st_size for f in inputs(name)[1::2]) for name in ("large", "large-bdd")
    }
    ratios = {
        "match / hotcoco": taken["large: match"] / taken["large: hotcoco"],
        "match / hotcoco, memory": memory["large: match"] / memory["large: hotcoco"],
        "match / json.load": taken["large: match"] / taken["large: json.load"],
        "calibrate, additive / match": taken["large: calibrate, additive"] / taken["large: match"],
        "puncc / calibrate": taken["large: puncc"] / taken["large: calibrate"],
        "plain script / apply": taken["large: plain apply"] / taken["large: apply"],
        "evaluate / match": taken["large: evaluate"] / taken["large: match"],
        "level image / level box": taken["large: calibrate, level image"]
        / taken["large: calibrate"],
    }
    for work in ("match", "calibrate", "apply", "evaluate"):
        per_byte = {name: taken[f"{name}: {work}"] / size[name] for name in size}
        ratios[f"{work}: BDD / COCO, for each MB"] = per_byte["large-bdd"] / per_byte["large"]
        ratios[f"{work}: large / tenth"] = taken[f"large: {work}"] / taken[f"tenth: {work}"]
    print_table("Ratios", ["", "ratio"], [[name, decimal(r, 2)] for name, r in ratios.items()])
    array_api()


main()
