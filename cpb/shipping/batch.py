"""Many files, mirrored into a folder. A rerun does only what is missing or out of date."""

import glob
import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from cpb import __version__, files
from cpb.errors import CpbError, DataError, UsageError
from cpb.formats.sources import json_files
from cpb.parallel import in_processes
from cpb.shipping.enlarger import Enlarger

STAMPS = ".cpb-done"
_MOST_JOBS_PER_TASK = 16


class Job(NamedTuple):
    source: Path
    name: str  # its path within the output folder


class Done(NamedTuple):
    source: Path
    tally: Counter[str]
    was_up_to_date: bool = False
    error: str | None = None


class _Stamp(msgspec.Struct):
    """What an output was made from, and what it held then."""

    recipe: str
    source: str
    output: str
    tally: dict[str, int]


@dataclass(frozen=True)
class Batch:
    """The work for one file, the same on this machine and on a cluster."""

    enlarger: Enlarger
    folder: Path
    recipe: str

    @classmethod
    def of(cls, enlarger: Enlarger, folder: Path) -> "Batch":
        settings = msgspec.structs.replace(enlarger.settings, dt_index=None)
        index = enlarger.index
        parts = (__version__, enlarger.margins, settings, index.images, index.class_ids)
        return cls(enlarger, folder, hashlib.sha256(msgspec.json.encode(parts)).hexdigest())

    def __call__(self, job: Job) -> Done:
        output, stamp_path = self.folder / job.name, self.folder / STAMPS / f"{job.name}.stamp"
        try:
            source, stamp = files.digest(job.source), _read_stamp(stamp_path)
            same_inputs = stamp and (stamp.recipe, stamp.source) == (self.recipe, source)
            if stamp and same_inputs and output.is_file() and files.digest(output) == stamp.output:
                return Done(job.source, Counter(stamp.tally), was_up_to_date=True)
            tally = self.enlarger.write(job.source, output)
            stamp = _Stamp(self.recipe, source, files.digest(output), dict(sorted(tally.items())))
            # A stamp that is lost or torn only costs a redo, so it need not wait for the disk.
            files.write(stamp_path, [msgspec.json.encode(stamp)], durable=False)
        except CpbError as error:
            return Done(job.source, Counter(), error=str(error))
        return Done(job.source, tally)

    def run(self, jobs: list[Job], scheduler: str | None) -> Iterator[Done]:
        if scheduler is None:
            size = min(len(jobs) // 200 + 1, _MOST_JOBS_PER_TASK)
            tasks = [jobs[start : start + size] for start in range(0, len(jobs), size)]
            for done in in_processes(lambda task: [self(job) for job in task], tasks):
                yield from done
        else:
            from cpb.shipping.cluster import on_cluster

            yield from on_cluster(self, jobs, scheduler)
        files.remove_drafts(self.folder)


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[") and not Path(name).exists()


def plan(names: Sequence[str], folder: Path) -> list[Job]:
    """The files that paths, folders and globs name, placed as they are below what they share."""
    roots, found = [], []
    for name in names:
        path = Path(os.path.abspath(name))  # noqa: PTH100 (links keep their own names)
        if is_pattern(name):
            roots.append(next(parent for parent in path.parents if parent.is_dir()))
            pattern = os.path.join(glob.escape(str(roots[-1])), path.relative_to(roots[-1]))  # noqa: PTH118
            hits = [Path(hit) for hit in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
        else:
            roots.append(path if path.is_dir() else path.parent)
            hits = [path]
        inside = [
            [hit / n for n in json_files(hit, with_zips=True)] if hit.is_dir() else [hit]
            for hit in hits
        ]
        if not any(inside):
            raise DataError(f"{name} matches no .json or .jsonl file. Check the path.")
        files.protect([hit for hit in hits if hit.is_dir()], folder)
        found += [source for sources in inside for source in sources]
    root = Path(os.path.commonpath(roots))
    jobs = [Job(source, source.relative_to(root).as_posix()) for source in dict.fromkeys(found)]
    resolved = {job.source.resolve() for job in jobs}
    for job in jobs:
        if (folder / job.name).resolve() in resolved:
            raise UsageError(
                f"The output folder {folder} would overwrite the input {folder / job.name}. "
                "Choose a folder outside the inputs with -o."
            )
    return jobs


def _read_stamp(path: Path) -> _Stamp | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Stamp)
    except (OSError, ValueError):
        return None
