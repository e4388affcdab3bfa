"""Running a batch on a Dask cluster whose workers see the same paths.

The batch and the outcomes travel through the scheduler. As results of tasks they would be held by
workers, and fetching one from a worker that has just died waits for the connection to time out.
"""

import logging
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4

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
        from distributed import Queue, Variable

        build, name = installed_build(), f"cpb-{uuid4().hex}"
        _refuse_other_builds(client, build)
        shared, outcomes = Variable(name, client), Queue(name, client)
        shared.set(pickle.dumps(batch))
        try:
            futures = client.map(_run_on_worker, jobs, batch_name=name, build=build, pure=False)
            pending = {job.source: future for job, future in zip(jobs, futures)}
            del futures  # so that Dask forgets each task that leaves `pending`
            yield from _collect(client, pending, outcomes, scheduler)
        finally:
            with suppress(OSError):  # the scheduler may be gone
                shared.delete()
                outcomes.close()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError(
            "--scheduler needs cpb's extra for clusters, here and on the workers: "
            "pip install 'conformal-boxes[cluster]'"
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


def _collect(
    client: Any, pending: dict[Path, Any], outcomes: Any, scheduler: str
) -> Iterator[FileOutcome]:
    """One outcome for each pending file. Dask would wait for ever on a cluster without workers."""
    last_checked = time.monotonic()
    while pending:
        arrived = _ask_scheduler(client, scheduler, lambda: outcomes.get(batch=True))
        for outcome in map(pickle.loads, arrived):
            # A file is done again if its worker dies just after it has reported.
            if pending.pop(outcome.source, None) is not None:
                yield outcome
        if pending and time.monotonic() > last_checked + _SECONDS_BETWEEN_WORKER_COUNTS:
            _wait_for_worker(client, scheduler)
            yield from _take_failures(pending)
            last_checked = time.monotonic()
        time.sleep(_POLL_SECONDS)


def _take_failures(pending: dict[Path, Any]) -> Iterator[FileOutcome]:
    for source, future in list(pending.items()):
        if future.status in ("error", "cancelled"):
            del pending[source]
            cause = "it was cancelled" if future.cancelled() else repr(future.exception())
            error = f"The cluster failed on {source}: {cause}"
            yield FileOutcome(source, ApplyCounts(), error=error)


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
    cores = _ask_scheduler(client, scheduler, lambda: client.sync(client.scheduler.ncores_running))
    return bool(cores)


def _ask_scheduler(client: Any, scheduler: str, question: Callable[[], Any]) -> Any:
    with suppress(OSError):
        if client.scheduler is not None:
            return question()
    raise DataError(
        f"Lost the Dask scheduler at {scheduler}. Start it and run again: finished files are kept."
    )


def _run_on_worker(job: Job, batch_name: str, build: str) -> None:
    from distributed import Queue, get_client

    # The build is checked again here for a worker that joins after the batch has begun.
    if installed_build() == build:
        outcome = _fetch_batch(batch_name)(job)
    else:
        error = f"{job.source} went to a worker with cpb version {installed_build()}, not {build}."
        outcome = FileOutcome(job.source, ApplyCounts(), error=f"{error} {_INSTALL_REMEDY}")
    with closing(Queue(batch_name, get_client())) as outcomes:
        outcomes.put(pickle.dumps(outcome))


@lru_cache(maxsize=1)
def _fetch_batch(name: str) -> Batch:
    from distributed import Variable, get_client

    batch: Batch = pickle.loads(Variable(name, get_client()).get(timeout="30s"))
    return batch
