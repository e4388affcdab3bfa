"""The time and memory of whole processes. Linux only."""

import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

_ENOUGH_SECONDS = 25  # a command that has run this long in all gets no more rounds


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: int


def run(command):
    """What the command prints. The benchmark stops if it fails."""
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}\n{done.stderr}")
    return done.stdout


def measure_costs(commands, rounds):
    """Each command's median times, and its peak memory in a run of its own."""
    memory = {command: _measure_megabytes(command) for command in commands}  # warms the caches too
    times = {command: [] for command in memory}
    for _ in range(rounds):  # in turns, so that a slow minute falls on all alike
        for command, so_far in times.items():
            if sum(seconds for seconds, _ in so_far) < _ENOUGH_SECONDS:
                so_far.append(_measure_seconds(command))
    return {one: Cost(*map(median, zip(*times[one])), memory[one]) for one in memory}


def _measure_seconds(command):
    """By the clock, and of processor time."""

    def cpu_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    began, cpu_before = time.perf_counter(), cpu_seconds()
    run(command)
    return time.perf_counter() - began, cpu_seconds() - cpu_before


def _measure_megabytes(command):
    """The peak memory of a process with its workers, counting shared pages once."""

    def kilobytes(pid):
        with suppress(OSError, IndexError):
            own = Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
            threads = Path(f"/proc/{pid}/task").iterdir()
            children = [one for t in threads for one in (t / "children").read_text().split()]
            return int(own) + sum(map(kilobytes, children))
        return 0

    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        peak = max(peak, kilobytes(process.pid))
        time.sleep(0.005)
    return round(peak / 1000)
