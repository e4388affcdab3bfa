"""How many cores this process may keep busy."""

import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath


def usable_cores() -> int:
    """The cores that `taskset` leaves, or fewer under a container's CPU quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0))
    return min(allowed, cpu_quota() or allowed)


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The tightest quota of this process's control groups, rounded up to whole cores."""
    return min(filter(None, map(_quota_of_group, _control_groups(root))), default=None)


def _control_groups(root: Path) -> Iterator[Path]:
    """The folders of the process's own group and of those above it, whose quotas bind it too."""
    try:
        lines = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        # Version 2 names no controllers, and has one tree for all of them.
        if not controllers or "cpu" in controllers.split(","):
            tree = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            group = PurePosixPath(name.lstrip("/"))
            yield from (tree / folder for folder in (group, *group.parents))


def _quota_of_group(folder: Path) -> int | None:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        try:
            quota, period = " ".join((folder / name).read_text() for name in names).split()
        except OSError:
            continue
        if quota.isdigit():  # no limit is "max" or "-1"
            return math.ceil(int(quota) / int(period))
    return None
