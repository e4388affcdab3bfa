"""Running a batch on a Dask cluster whose workers see the same paths."""

from collections import Counter
from collections.abc import Iterator

from cpb.errors import DataError, UsageError
from cpb.shipping.batch import Batch, Done, Job


def on_cluster(batch: Batch, jobs: list[Job], scheduler: str) -> Iterator[Done]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask. Install cpb with its `cluster` extra, here and on the workers."
        ) from None
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). Check --scheduler."
        ) from None
    with client:
        # As a task, the batch is sent once, and is made again if its worker dies.
        shared = client.submit(_same, batch, pure=False)
        futures = client.map(_run, jobs, batch=shared, pure=False)
        job_of = dict(zip(futures, jobs))
        for future in as_completed(futures, loop=client.loop):
            if future.status == "finished":
                yield future.result()
            else:
                cause = "lost the scheduler" if future.cancelled() else repr(future.exception())
                source = job_of[future].source
                yield Done(source, Counter(), error=f"The cluster failed on {source}: {cause}")


def _same(batch: Batch) -> Batch:
    return batch


def _run(job: Job, batch: Batch) -> Done:
    return batch(job)
