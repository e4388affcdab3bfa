"""Running a batch on a Dask cluster whose workers see the same paths."""

import logging
import time
from collections.abc import Iterator
from typing import Any

from cpb.batch.planning import Job
from cpb.batch.runs import Batch, FileOutcome, installed_build
from cpb.io.edits import ApplyCounts
from cpb.support.errors import DataError, UsageError
from cpb.support.text import listed

log = logging.getLogger("cpb")

_POLL_SECONDS = 0.02
_SECONDS_BETWEEN_WORKER_COUNTS = 1
_INSTALL_REMEDY = "Install the same cpb on every machine, and restart the workers."


def on_cluster(batch: Batch, jobs: list[Job], scheduler: str) -> Iterator[FileOutcome]:
    with _connect(scheduler) as client:
        build = installed_build()
        _refuse_other_builds(client, build)
        # As a task, the batch is sent once, and is made again if its worker dies.
        shared = client.submit(_same, batch, pure=False)
        futures = client.map(_run_on_same_build, jobs, batch=shared, build=build, pure=False)
        job_of = dict(zip(futures, jobs))
        for future in _as_completed(client, futures, scheduler):
            if future.status == "finished":
                yield future.result()
            else:
                cause = "lost the scheduler" if future.cancelled() else repr(future.exception())
                source = job_of[future].source
                yield FileOutcome(
                    source, ApplyCounts(), error=f"The cluster failed on {source}: {cause}"
                )


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask. Install cpb with its `cluster` extra, here and on the workers."
        ) from None
    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). Check --scheduler."
        ) from None


def _refuse_other_builds(client: Any, build: str) -> None:
    """Another cpb may write other bytes, which would then be stamped as current."""
    others = [
        f"{worker} has {answer if isinstance(answer, str) else f'another or none ({answer})'}"
        for worker, answer in client.run(installed_build, on_error="return").items()
        # A worker that cannot be reached has died, and will get no file.
        if answer != build and not isinstance(answer, OSError)
    ]
    if others:
        raise DataError(
            f"This machine has cpb version {build}, but the worker at {listed(others, 3)}. "
            f"{_INSTALL_REMEDY}"
        )


def _as_completed(client: Any, futures: list[Any], scheduler: str) -> Iterator[Any]:
    """The futures as they finish. Dask itself would wait for ever on a cluster without workers."""
    from distributed import as_completed

    pending = as_completed(futures, loop=client.loop)
    last_counted = time.monotonic()
    while not pending.is_empty():
        if pending.has_ready():
            yield next(pending)
        elif time.monotonic() < last_counted + _SECONDS_BETWEEN_WORKER_COUNTS:
            time.sleep(_POLL_SECONDS)
        else:
            _wait_for_worker(client, scheduler)
            last_counted = time.monotonic()


def _wait_for_worker(client: Any, scheduler: str) -> None:
    import dask.config
    from dask.utils import parse_timedelta

    if _has_running_worker(client, scheduler):
        return
    patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    log.warning(
        f"The cluster at {scheduler} has no running worker. Waiting {patience:g} s for one."
    )
    deadline = time.monotonic() + patience
    while not _has_running_worker(client, scheduler):
        if time.monotonic() > deadline:
            raise DataError(
                f"The cluster at {scheduler} has no running worker. Start one with `dask worker "
                f"{scheduler}` and run again: finished files are kept. To wait longer, set "
                "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=600s."
            )
        time.sleep(_SECONDS_BETWEEN_WORKER_COUNTS)


def _has_running_worker(client: Any, scheduler: str) -> bool:
    """A worker that has paused for lack of memory does not count."""
    try:
        if client.scheduler is not None:
            return bool(client.sync(client.scheduler.ncores_running))
    except OSError:
        pass
    raise DataError(
        f"Lost the Dask scheduler at {scheduler}. Start it and run again: finished files are kept."
    )


def _same(batch: Batch) -> Batch:
    return batch


def _run_on_same_build(job: Job, batch: Batch, build: str) -> FileOutcome:
    """The check is repeated here for a worker that joins after the batch has begun."""
    if installed_build() == build:
        return batch(job)
    error = f"{job.source} went to a worker with cpb version {installed_build()}, not {build}."
    return FileOutcome(job.source, ApplyCounts(), error=f"{error} {_INSTALL_REMEDY}")
