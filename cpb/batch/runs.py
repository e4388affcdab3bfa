"""Many files, mirrored into a folder. A rerun does only what is missing or out of date."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

import cpb
from cpb.batch.enlarger import Enlarger
from cpb.batch.planning import Job
from cpb.io.edits import ApplyCounts
from cpb.io.formats.format import Location
from cpb.io.formats.registry import format_of
from cpb.io.sources import refuse_stream
from cpb.support import files
from cpb.support.drafts import remove_abandoned_drafts
from cpb.support.errors import CpbError
from cpb.support.parallel import in_processes

STAMPS = ".cpb-done"
_MOST_JOBS_PER_TASK = 16


class FileOutcome(NamedTuple):
    source: Path
    counts: ApplyCounts
    was_up_to_date: bool = False
    error: str | None = None


class _Stamp(msgspec.Struct):
    """What an output was made from, and what it held then."""

    recipe: str
    source: str
    output: str
    counts: ApplyCounts


@dataclass(frozen=True)
class Batch:
    """The work for one file, the same on this machine and on a cluster."""

    enlarger: Enlarger
    folder: Path
    recipe: str

    @classmethod
    def of(cls, enlarger: Enlarger, folder: Path) -> "Batch":
        settings = replace(enlarger.settings, dt_index=None)
        index = enlarger.index
        parts = (installed_build(), enlarger.margins, settings, index.images, index.class_ids)
        return cls(enlarger, folder, hashlib.sha256(msgspec.json.encode(parts)).hexdigest())

    def __call__(self, job: Job) -> FileOutcome:
        output, stamp_path = self.folder / job.name, self._stamp_path(job)
        try:
            refuse_stream(job.source)
            source, stamp = _digest_with_side_files(job.source), _read_stamp(stamp_path)
            same_inputs = stamp and (stamp.recipe, stamp.source) == (self.recipe, source)
            if stamp and same_inputs and output.is_file() and files.digest(output) == stamp.output:
                return FileOutcome(job.source, stamp.counts, was_up_to_date=True)
            counts = self.enlarger.write(job.source, output)
            stamp = _Stamp(self.recipe, source, files.digest(output), counts)
            # A stamp that is lost or torn only costs a redo, so it need not wait for the disk.
            files.write(stamp_path, [msgspec.json.encode(stamp)], durable=False)
        except CpbError as error:
            return FileOutcome(job.source, ApplyCounts(), error=str(error))
        return FileOutcome(job.source, counts)

    def run(self, jobs: list[Job], scheduler: str | None) -> Iterator[FileOutcome]:
        if scheduler is None:
            size = min(len(jobs) // 200 + 1, _MOST_JOBS_PER_TASK)
            tasks = [jobs[start : start + size] for start in range(0, len(jobs), size)]
            for done in in_processes(lambda task: [self(job) for job in task], tasks):
                yield from done
        else:
            from cpb.batch.cluster import on_cluster

            yield from on_cluster(self, jobs, scheduler)
        remove_abandoned_drafts(self.folder)

    def _stamp_path(self, job: Job) -> Path:
        # The file's own name may leave no room for a suffix.
        name = hashlib.sha256(os.fsencode(job.name)).hexdigest()[:32]
        return (self.folder / STAMPS / job.name).with_name(f"{name}.stamp")


@cache
def installed_build() -> str:
    """cpb's version with a hash of its code, which tells apart two checkouts of one version."""
    modules = Path(cpb.__file__).parent.rglob("*.py")
    code = b"".join(sorted(module.read_bytes().replace(b"\r\n", b"\n") for module in modules))
    return f"{cpb.__version__} (build {hashlib.sha256(code).hexdigest()[:12]})"


def _digest_with_side_files(source: Path) -> str:
    location = Location(source)
    return " ".join(map(files.digest, [source, *format_of(location).side_files(location)]))


def _read_stamp(path: Path) -> _Stamp | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Stamp)
    except (OSError, ValueError):
        return None
