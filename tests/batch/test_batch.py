"""Batches, pipes, clusters, and writes that are cut off."""

import json
import ntpath
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import cpb
from cpb.batch import planning
from cpb.support.errors import UsageError
from tests.helpers import CALIBRATION, CPB, TEST, coco, read, save
from tests.io.layouts import Layouts

DETECTIONS = read(TEST[3])


def archive(files=6, repeats=1):
    for number in range(files):
        save(f"in/day{number % 2}/{number}.json", DETECTIONS[number::files] * repeats)


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_folder_a_glob_and_a_list_are_mirrored_alike(cli, margin_file):
    archive()
    listed = sorted(Path("in").rglob("*.json"))
    for output, names in (("a", ["in"]), ("b", ["in/*/*.json"]), ("c", listed)):
        assert (
            cli.json("apply", "--margins", margin_file, "--dt", *names, "-o", output)["files"] == 6
        )
    assert contents("a") == contents("b") == contents("c")
    cli.json("apply", "--margins", margin_file, "--dt", TEST[3], "-o", "whole.json")
    parts = [record for path in Path("a").rglob("*.json") for record in read(path)]
    assert sorted(map(json.dumps, parts)) == sorted(map(json.dumps, read("whole.json")))


def test_zips_and_linked_folders_are_part_of_a_batch(cli, margin_file):
    archive(2)
    save("elsewhere/a.json", DETECTIONS)
    Path("in/link").symlink_to("../elsewhere")
    Path("in/day0/loop").symlink_to("..")
    shutil.make_archive("in/packed", "zip", "elsewhere")
    cli.json("apply", "--margins", margin_file, "--dt", "in", "-o", "out")
    names = {name for name in contents("out") if not name.startswith(".")}
    assert names == {"day0/0.json", "day1/1.json", "link/a.json", "packed.zip"}


def planned(*names):
    return {job.name: job.source.resolve() for job in planning.plan(names, Path("out"), [])}


@pytest.mark.parametrize("name", ["link/../a.json", "link/../*.json", "li*/../a.json"])
def test_two_dots_after_a_link_lead_where_the_system_goes(name):
    save("a.json", [])
    meant = save("far/a.json", []).resolve()
    Path("far/inner").mkdir()
    Path("link").symlink_to("far/inner")
    assert list(planned(name).values()) == [meant]


@pytest.mark.parametrize("name", ["in", "in/*", "in/*/*.json", "in/**/*.json"])
def test_a_folder_keeps_its_own_name_beside_links_to_it(name):
    save("in/run2/a.json", [])
    Path("in/latest").symlink_to("run2")
    for loop in ("in/run2/back", "in/run2/up"):
        Path(loop).symlink_to("..")
    assert list(planned(name)) == ["run2/a.json"]


def test_inputs_on_two_drives(monkeypatch):
    monkeypatch.setattr(os.path, "commonpath", ntpath.commonpath)
    with pytest.raises(UsageError, match="different drives"):
        planning._shared_folder([Path("C:/day"), Path("D:/night")])


def test_a_bad_file_is_named_and_does_not_stop_the_rest(cli, margin_file):
    archive()
    save("in/day0/0.json", b"[{")
    result = cli.json("apply", "--margins", margin_file, "--dt", "in", "-o", "out", code=1)
    assert [Path(name).name for name in result["failed"]] == ["0.json"]
    assert len(list(Path("out").rglob("*.json"))) == 5


def test_a_rerun_does_only_what_is_missing_or_out_of_date(cli, margin_file):
    def up_to_date(*options, margins=margin_file):
        return cli.json("apply", "--margins", margins, "--dt", "in", "-o", "out", *options)[
            "up_to_date"
        ]

    archive()
    assert (up_to_date(), up_to_date()) == (0, 6)
    Path("out/day0/0.json").unlink()
    save("out/day0/2.json", [])
    save("in/day1/1.json", DETECTIONS[:50])
    assert (up_to_date(), up_to_date("--keep-rest")) == (3, 0)
    cli.json("calibrate", *CALIBRATION, "--alpha", 0.2, "-o", "other.json")
    assert up_to_date("--keep-rest", margins="other.json") == 0


@pytest.mark.parametrize("output", ["in", "in/out", "in/day0"])
def test_a_batch_never_writes_among_its_inputs(cli, margin_file, output):
    archive()
    assert "overwrite" in cli.error(
        "apply", "--margins", margin_file, "--dt", "in", "-o", output, code=2
    )


def test_a_batch_spares_a_margin_file_given_through_a_link(cli, margin_file):
    archive()
    Path("out/day0").mkdir(parents=True)
    shutil.copy(margin_file, "out/day0/0.json")
    Path("current.json").symlink_to("out/day0/0.json")
    assert "overwrite" in cli.error(
        "apply", "--margins", "current.json", "--dt", "in", "-o", "out", code=2
    )
    assert contents("out") == {"day0/0.json": Path(margin_file).read_bytes()}


def test_a_pipe_answers_each_line_at_once(cli, margin_file):
    sure = [record for record in DETECTIONS if record["score"] > 0.5][:3]
    cli.json("apply", "--margins", margin_file, "--dt", save("in.json", sure), "-o", "out.json")
    command = [*CPB, "apply", "--margins", margin_file, "--dt", "-", "-o", "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        for record, expected in zip(sure, read("out.json"), strict=True):
            print(json.dumps(record), file=process.stdin)
            assert json.loads(process.stdout.readline()) == expected
        _, error = process.communicate('{"bbox": 3}\n')
    assert (process.returncode, "standard input, record 4, field bbox" in error) == (1, True)


def test_a_closed_pipe_is_no_traceback(margin_file):
    command = [*CPB, "apply", "--margins", margin_file, "--dt", TEST[3], "-o", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_full_disk_leaves_the_old_output(margin_file):
    save("out/o.json", b"old")
    finished = subprocess.run(
        [*CPB, "apply", "--margins", margin_file, "--dt", TEST[3], "-o", "out/o.json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)),
        capture_output=True,
    )
    assert (finished.returncode, b"Cannot write out/o.json" in finished.stderr) == (1, True)
    assert contents("out") == {"o.json": b"old"}


@pytest.mark.parametrize("kill", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_write_leaves_the_old_output(margin_file, kill):
    save("out/o.json", b"old")
    command = [*CPB, "apply", "--margins", margin_file, "--dt", "-", "-o", "out/o.json"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write("\n".join(map(json.dumps, DETECTIONS)).encode())
        wait_for(lambda: any(path.stat().st_size for path in Path("out").glob(".*")))
        process.send_signal(kill)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert contents("out")["o.json"] == b"old"
    assert kill == signal.SIGKILL or len(contents("out")) == 1


def test_a_rerun_after_a_kill_finishes_the_batch(cli, margin_file):
    archive(40, 100)
    arguments = ["apply", "--margins", margin_file, "--dt", "in", "-o"]
    with subprocess.Popen([*CPB, *arguments, "out"], stderr=subprocess.PIPE) as process:
        wait_for(lambda: any(Path("out").rglob("*.stamp")))
        process.kill()
        process.stderr.read()  # ends once the workers have gone too
    assert 0 < cli.json(*arguments, "out")["up_to_date"] < 40
    cli.json(*arguments, "clean")
    assert contents("out") == contents("clean")


class Cluster:
    """A Dask scheduler on this machine, and the processes that use it."""

    DASK = (sys.executable, "-m", "dask")
    LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")

    def __init__(self, running):
        self._running, file = running, Path("scheduler.json")
        self.start(*self.DASK, "scheduler", "--port", "0", "--scheduler-file", file, *self.LOCAL)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = read(file)["address"]

    def start(self, *command, stderr=subprocess.DEVNULL, **options):
        process = self._running.enter_context(subprocess.Popen(command, stderr=stderr, **options))
        self._running.callback(process.kill)
        return process

    def add_workers(self, count, **options):
        from distributed import Client

        command = (*self.DASK, "worker", self.address, "--nthreads", "1", "--no-nanny", *self.LOCAL)
        workers = [self.start(*command, **options) for _ in range(count)]
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)
        return workers


@pytest.fixture
def cluster():
    with ExitStack() as running:
        yield Cluster(running)


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(cli, margin_file, cluster):
    archive(59, 200)
    Layouts(*coco()).table("parquet", "dt").rename("in/table.parquet")
    arguments = ["apply", "--margins", margin_file, "--dt", "in", "-o"]
    workers = cluster.add_workers(2)
    run = cluster.start(*CPB, *arguments, "cluster", "--scheduler", cluster.address)
    wait_for(lambda: len(list(Path("cluster").rglob("*.stamp"))) >= 5)
    os.kill(workers[0].pid, signal.SIGKILL)
    assert len(list(Path("cluster").rglob("*.stamp"))) < 60
    assert run.wait(timeout=120) == 0
    cli.json(*arguments, "local")
    assert contents("cluster") == contents("local")


def test_a_cluster_without_a_usable_worker_says_so_and_writes_nothing(margin_file, cluster):
    archive(2)
    shutil.copytree(Path(cpb.__file__).parent, "other/cpb")
    with Path("other/cpb/boxes.py").open("a") as module:
        module.write("SLACK = 1\n")
    command = [*CPB, "apply", "--margins", margin_file, "--dt", "in", "-o", "out"]
    command += ["--scheduler", cluster.address]

    def start(patience):
        environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": patience}
        return cluster.start(*command, stderr=subprocess.PIPE, text=True, env=environment)

    def error_of(run):
        message = run.stderr.read()
        assert run.wait() == 1
        return message

    assert "no running worker. Start one" in error_of(start("2s"))
    waiting = start("120s")
    assert "Waiting 120 s" in waiting.stderr.readline()
    cluster.add_workers(1, cwd="other")
    assert "went to a worker with cpb version" in error_of(waiting)
    assert "Install the same cpb" in error_of(start("120s"))
    assert not Path("out").exists()
