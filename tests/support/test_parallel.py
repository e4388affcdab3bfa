"""Worker processes, CPU quotas, and the cutting of files into chunks."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpb.io.formats.json import boundaries, chunks
from cpb.support.cores import cpu_quota
from cpb.support.errors import DataError
from tests.helpers import save

ON_TWO_WORKERS = """
import os, signal, time
from cpb.support import parallel
from cpb.support.errors import DataError
parallel.usable_cores = lambda: 2
"""


def printed(program):
    """Run in a fresh process: one that has threads, as this one may, does not fork."""
    command = [sys.executable, "-c", ON_TWO_WORKERS + program]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert finished.stderr == ""
    return finished.stdout.strip()


def test_results_and_errors_of_workers_come_in_order():
    program = """
parent, seen = os.getpid(), []
def work(item):
    assert os.getpid() != parent and parallel.cores() == 1
    if item >= 50:
        raise DataError(item)
    return item
try:
    seen.extend(parallel.in_processes(work, range(60)))
except DataError as error:
    print(seen == list(range(50)), error)
"""
    assert printed(program) == "True 50"


def test_a_worker_that_dies_halfway_through_an_answer_ends_the_run():
    program = f"""
from multiprocessing.connection import Connection
def die_halfway(pipe, answer):
    os.write(pipe.fileno(), (1000).to_bytes(4) + b"only the start")
    os.kill(os.getpid(), {signal.SIGKILL.value})
def work(item):
    if item == 3:
        Connection.send_bytes = die_halfway
try:
    list(parallel.in_processes(work, range(9)))
except DataError as error:
    print(error)
"""
    assert "worker process was killed" in printed(program)


def test_work_goes_on_when_no_process_can_be_started():
    program = """
def refuse():
    raise BlockingIOError
os.fork = refuse
print(list(parallel.in_processes(abs, [-1, -2, -3])))
"""
    assert printed(program) == "[1, 2, 3]"


def test_workers_that_are_stopped_early_remove_their_drafts():
    program = """
from pathlib import Path
from cpb.support import files
def work(item):
    if item:
        with files.replacing(Path("out.json")) as draft:
            Path("begun").touch()
            time.sleep(100)
    while not Path("begun").exists():
        time.sleep(0.01)
results = parallel.in_processes(work, range(2))
next(results)
results.close()
"""
    printed(program)
    assert os.listdir() == ["begun"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("groups", "limits", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/step/cpu.max": "400000 100000"}, 1),
        ("2:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "3000", "cpu/cpu.cfs_period_us": "1000"}, 3),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, None),
        ("0::/", {}, None),
    ],
)
def test_a_containers_cpu_quota(groups, limits, cores):
    save("proc/self/cgroup", f"3:memory:/other\n{groups}\n".encode())
    for name, limit in limits.items():
        save(f"sys/fs/cgroup/{name}", f"{limit}\n".encode())
    assert cpu_quota(Path.cwd()) == cores


@given(st.lists(st.text('{}"\\,a', max_size=6), max_size=5), st.integers(1, 9))
def test_braces_and_quotes_in_text_do_not_hide_the_ends_of_records(texts, block_bytes):
    records = [json.dumps({"a": [{text: text}, {}]}) for text in texts]
    view = memoryview(",".join(records).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boundaries, "_BLOCK_BYTES", block_bytes)
        found = [end for ends in boundaries.record_ends(view, 0, len(view)) for end in ends]
    assert found == [len(",".join(records[: at + 1])) - 1 for at in range(len(records))]


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4000)
    monkeypatch.setattr(chunks, "PIECE_BYTES", 1000)
    monkeypatch.setattr(boundaries, "_BLOCK_BYTES", 2000)


def parsed_chunks(text):
    def parse(chunk):
        return [json.loads(bytes(record)) for record in chunks.raw_records(chunk)]

    records = chunks.Records("in.json", text, memoryview(text)[1:-1])
    return list(records.map(parse, lambda parts: [one for part in parts for one in part]))


@pytest.mark.parametrize(
    "content", [[{"box": {"x": 1}}] * 150, "a long mask " * 250, "},{" * 900, [1.5] * 600]
)
def test_large_records_are_still_read_a_few_at_a_time(small_chunks, content):
    records = [{"name": number, "labels": content} for number in range(100)]
    parts = parsed_chunks(json.dumps(records).encode())
    assert [record for part in parts for record in part] == records
    assert max(map(len, parts)) <= 10


def test_damage_among_large_records_is_still_reported(small_chunks):
    text = json.dumps([{"name": n, "labels": [{"box": {"x": 1}}] * 150} for n in range(100)])
    with pytest.raises(DataError, match=r"in\.json"):
        parsed_chunks(text.replace('"name": 70,', '"name": 70, "a": {"b": 1,').encode())
