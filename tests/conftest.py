import json
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from cpb.cli.main import run

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Finished(NamedTuple):
    code: int
    out: str
    err: str


class Cli:
    """Runs `cpb` in this process."""

    def __init__(self, capture):
        self._capture = capture

    def __call__(self, *arguments):
        self._capture.readouterr()
        code = run([str(argument) for argument in arguments])
        return Finished(code, *self._capture.readouterr())

    def json(self, *arguments, code=0):
        finished = self(*arguments, "--json")
        assert finished.code == code, finished.err
        return json.loads(finished.out, parse_constant=pytest.fail)

    def error(self, *arguments, code=1):
        return self.json(*arguments, code=code)["error"]


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def margin_file(tmp_path_factory):
    """The default margins of the sample data."""
    import cpb
    from tests.helpers import CALIBRATION

    path = Path(tmp_path_factory.mktemp("margins"), "margins.json")
    cpb.calibrate(CALIBRATION[1], CALIBRATION[3], path)
    return path
