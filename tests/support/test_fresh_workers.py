"""Reading on all cores where forking is unsafe."""

import math
import multiprocessing
import operator
import os
import threading

import numpy as np
import pytest

from cpb.io.formats.json import chunks
from cpb.io.joining.loading import load
from cpb.settings.combined import Settings
from cpb.support import fresh_workers
from cpb.support.errors import DataError
from cpb.support.fresh_workers import in_fresh_processes
from tests.helpers import bdd, coco, save


def test_work_is_done_elsewhere_and_in_order():
    assert list(in_fresh_processes(math.isqrt, [n * n for n in range(50)], 2)) == list(range(50))
    assert os.getpid() not in set(in_fresh_processes(operator.call, [os.getpid] * 9, 2))


def test_an_error_is_raised_in_its_turn():
    results = in_fresh_processes(math.isqrt, [4, -1, 9], 2)
    assert next(results) == 2
    with pytest.raises(ValueError, match="nonnegative"):
        next(results)


def _worker_ids(queue):
    queue.put(os.getpid() in set(in_fresh_processes(operator.call, [os.getpid] * 4, 2)))


def test_it_works_in_a_spawned_daemon():
    spawn = multiprocessing.get_context("spawn")
    queue = spawn.Queue()
    process = spawn.Process(target=_worker_ids, args=(queue,), daemon=True)
    process.start()
    assert queue.get(timeout=60) is False
    process.join()


@pytest.mark.parametrize("convert", [coco, bdd])
def test_a_process_with_a_thread_reads_the_same_in_workers(monkeypatch, convert):
    truth, detections = convert(images=1000)
    files = save("gt.json", truth), save("dt.json", detections)
    expected, answers, ask = load(*files, Settings(), 0), [], fresh_workers._ask

    def counting_ask(*arguments):
        answers.append(ask(*arguments))
        return answers[-1]

    monkeypatch.setattr(fresh_workers, "_ask", counting_ask)
    monkeypatch.setattr(chunks, "cores", lambda: 2)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 12_000)
    stop = threading.Event()
    thread = threading.Thread(target=stop.wait)
    thread.start()
    try:
        found = load(*files, Settings(), 0)
        files[1].write_text(files[1].read_text().replace('"score": 0.9', '"score": x', 1))
        with pytest.raises(DataError, match=r"dt\.json"):
            load(*files, Settings(), 0)
    finally:
        stop.set()
        thread.join()
    assert sum(not isinstance(answer, Exception) for answer in answers) > 10
    for kind in ("objects", "detections"):
        for name, column in getattr(expected, kind).columns().items():
            assert np.array_equal(column, getattr(getattr(found, kind), name))
