"""No output destroys an input, another output or a log, and odd paths get their true cause."""

import gzip
import json
import os
import resource
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from cpb.support import files
from cpb.support.drafts import remove_abandoned_drafts
from cpb.support.errors import UsageError
from tests.helpers import CALIBRATION, CPB, TEST, read, save

SURE = [record for record in read(TEST[3]) if record["score"] > 0.5]
LINES = "".join(json.dumps(record) + "\n" for record in SURE[:5]).encode()


def shell(*arguments, then="", **options):
    """Run cpb with the redirections `then`."""
    command = f"{shlex.join(map(str, (*CPB, *arguments)))} {then}"
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True, **options)


@pytest.fixture
def apply(margin_file):
    save("dt.jsonl", LINES)
    return "apply", "--margins", margin_file


@pytest.mark.parametrize(
    "output", ["/dev/stdout >> log", "/dev/fd/3 3>> log", "link >> log", "/dev/fd/3 >> log 3>&1"]
)
def test_a_log_is_appended_to_and_gets_no_message(apply, output):
    save("log", b'{"earlier": 1}\n')
    Path("link").symlink_to("/dev/stdout")
    assert shell(*apply, "--dt", "dt.jsonl", then=f"-o {output}").returncode == 0
    first, *rest = map(json.loads, Path("log").read_text().splitlines())
    assert first == {"earlier": 1}
    assert [record["bbox_original"] for record in rest] == [one["bbox"] for one in SURE[:5]]


def test_a_margin_file_is_alone_in_its_pipe(margin_file):
    finished = shell("calibrate", *CALIBRATION, "-o", "/dev/stdout")
    assert json.loads(finished.stdout) == read(margin_file)
    assert "Guarantee" in finished.stderr


def test_a_zip_survives_a_descriptor_that_appends(apply):
    shutil.make_archive("packed", "zip", ".", "dt.jsonl")
    shell(*apply, "--dt", "packed.zip", "-o", "/dev/stdout", then=">> out.zip")
    with zipfile.ZipFile("out.zip") as archive:
        assert len(archive.read("dt.jsonl").splitlines()) == 5


@pytest.mark.parametrize("options", [("evaluate", "--format", "csv"), ("match", "-o", "/dev/fd/1")])
def test_two_claims_on_stdout_are_refused_before_any_work(cli, options):
    assert "--json and" in cli.error(*options, "--gt", "missing", "--dt", "missing", code=2)


@pytest.mark.parametrize(
    "road",
    [
        "--dt - -o dt.jsonl < dt.jsonl",
        "--dt /dev/stdin -o dt.jsonl < dt.jsonl",
        "--dt dt.jsonl -o - >> dt.jsonl",
        "--dt hard.jsonl -o /dev/fd/3 3>> dt.jsonl",
        "--dt hard.jsonl -o dt.jsonl",
    ],
)
def test_an_input_is_known_by_any_road(apply, road):
    os.link("dt.jsonl", "hard.jsonl")
    finished = shell(*apply, then=road)
    assert (finished.returncode, "overwrite" in finished.stderr) == (2, True)
    assert Path("dt.jsonl").read_bytes() == LINES


@pytest.mark.parametrize("output", ["in/new.json", "linked/new.json", "file.json", "hard.json"])
def test_what_an_input_folder_holds_or_links_to_is_protected(output):
    os.link(save("in/a.json", []), "hard.json")
    save("linked/b.json", [])
    Path("in/folder").symlink_to("../linked")
    Path("in/c.json").symlink_to(save("file.json", []).absolute())
    files.protect(["in"], "beside.json")
    with pytest.raises(UsageError, match="overwrite"):
        files.protect(["in"], output)


def test_one_output_cannot_overwrite_another():
    Path("link.html").symlink_to("figures/a.svg")
    files.protect_all([], ["report.html", "figures/a.svg", None, os.devnull, os.devnull])
    with pytest.raises(UsageError, match="same file"):
        files.protect_all([], ["link.html", "figures/a.svg"])


def test_only_abandoned_drafts_are_removed():
    abandoned = save("out/.old.json.0123abcd.part", b"")
    with files.replacing(Path("out/live.json")) as stream:
        stream.write(b"live")
        remove_abandoned_drafts(Path("out"))
    assert (abandoned.exists(), Path("out/live.json").read_bytes()) == (False, b"live")


@pytest.mark.parametrize(
    ("rest", "code", "message"),
    [
        ("--dt - -o out.jsonl <&-", 1, "Standard input is closed"),
        ("--dt /dev/stdin -o out.jsonl <&-", 1, "Standard input is closed"),
        ("--dt missing.json -o - 2>/dev/full", 1, ""),
        ("--dt <(printf 'PK..') -o out.jsonl", 1, "is a zip"),
        ("--dt '' -o out.jsonl", 2, "--dt is empty"),
        ("--dt dt.jsonl -o - >&-", 1, "Standard output is closed"),
        ("--dt dt.jsonl -o /dev/stdout >&-", 1, "not open for writing"),
        ("--dt dt.jsonl -o /dev/fd/77", 1, "not open for writing"),
        ("--dt dt.jsonl -o out.jsonl >&-", 0, ""),
        ("--dt dt.jsonl -o out.jsonl --json <&- >&- 2>&-", 0, ""),
        ("--dt missing.json -o - 2>&-", 1, ""),
        ("--dt <(cat dt.jsonl) -o out/", 2, "is a pipe"),
    ],
)
def test_closed_streams_and_pipes_are_named(apply, rest, code, message):
    finished = shell(*apply, then=rest)
    assert (finished.returncode, finished.stdout) == (code, "")
    assert message in finished.stderr
    assert Path("out.jsonl").exists() == (code == 0)


@pytest.mark.parametrize(
    "paths",
    [("loop", "out.json"), ("dt.jsonl", "loop"), ("dt.jsonl", "loop/out.json"), ("in", "out")],
)
def test_a_link_loop_is_named(cli, apply, paths):
    Path("loop").symlink_to("loop")
    Path("in").mkdir()
    Path("in/loop.json").symlink_to("loop.json")
    finished = cli(*apply, "--dt", paths[0], "-o", paths[1])
    assert (finished.code, "symbolic links" in finished.err) == (1, True)


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9.json"), "\u732b" * 83 + ".json"])
def test_a_name_that_is_not_utf8_or_is_long_in_bytes(cli, apply, name):
    save(f"in/{name}", SURE)
    assert cli.json(*apply, "--dt", f"in/{name}", "-o", name)["enlarged"] == len(SURE)
    assert [cli.json(*apply, "--dt", "in", "-o", "out")["up_to_date"] for _ in "12"] == [0, 1]
    assert read(f"out/{name}") == read(name)


def test_a_name_that_is_not_utf8_is_shown_escaped_and_never_stored(cli):
    name = save(os.fsdecode(b"caf\xe9.json"), SURE)
    result = cli.json("evaluate", *TEST, "--dt", name)
    assert result["runs"][1]["name"] == "caf\\udce9.json"
    assert "not UTF-8" in cli.error("calibrate", *TEST, "--dt-index", name, code=2)


def test_a_full_temporary_folder_is_not_blamed_on_the_input():
    save("dt.json.gz", gzip.compress(b"[" + b" " * 5_000_000 + b"]"))
    finished = shell(
        *("match", *TEST[:3], "dt.json.gz"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)),
    )
    assert (finished.returncode, "set TMPDIR" in finished.stderr) == (1, True)


def pairs(cli, truth, detections):
    return cli.json("match", "--gt", truth, "--dt", detections)["pairs"]


def test_a_zip_in_a_folder_is_read_applied_and_split(cli, apply):
    save("in/a.json", SURE[:200])
    save("rest/a.json", SURE[200:])
    save("pictures/1.jpg", b"")
    shutil.make_archive("in/more/b", "zip", "rest")
    expected = pairs(cli, TEST[1], TEST[3])
    cli.json(*apply, "--dt", "in", "-o", "out")
    shutil.make_archive("in/pictures", "zip", "pictures")
    assert pairs(cli, TEST[1], "in") == pairs(cli, TEST[1], "out") == expected
    split = cli.json("split", *TEST[:3], "in", "-o", "parts")
    parts = split["calibration"], split["test"]
    assert sum(pairs(cli, part["gt"], part["dt"]) for part in parts) == expected
    assert zipfile.is_zipfile("parts/test_dt/more/b.zip")


def test_a_zip_beside_its_unpacked_files_counts_once(cli):
    save("in/unpacked/a.json", SURE)
    shutil.make_archive("in/download", "zip", "in/unpacked")
    assert cli.json("match", *TEST[:3], "in") == cli.json("match", *TEST[:3], "in/unpacked")


def test_what_cannot_be_read_among_many_files_is_never_skipped(cli):
    save("in/a.json", SURE)
    shutil.make_archive("in/inner", "zip", "in", "a.json")
    shutil.make_archive("outer", "zip", "in")
    assert "zip inside a zip" in cli.error("match", *TEST[:3], "outer.zip")
    os.mkfifo("in/pipe.json")
    assert "is a pipe" in cli.error("match", *TEST[:3], "in")
