"""The docs' commands run, and their output and lists are today's."""

import re
import shlex
from pathlib import Path

import pytest

from cpb.cli.main import COMMANDS
from cpb.settings.combined import Settings
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text().replace("\\\n", ""), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(cli, page):
    for folder in ("sample_data", "configs"):
        Path(folder).symlink_to(ROOT / folder)
    for block in blocks(page, "sh"):
        for command in re.findall("^cpb (.*)", block, re.M):
            assert cli(*shlex.split(command)).code == 0, command
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ cpb (.*)\n((?:(?!\$).*\n)*)", block, re.M):
            printed = " ".join(cli(*shlex.split(command)).out.split())
            assert all(" ".join(part.split()) in printed for part in shown.split("...")), command
    for block in blocks(page, "python"):
        exec(block, {})
    for link in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_every_command_and_setting_is_documented(cli):
    reference = (ROOT / "docs/commands.md").read_text()
    for command in COMMANDS:
        assert f"`cpb {command.__name__} " in reference
        assert f"cpb {command.__name__} --" in cli(command.__name__, "--help").out
    assert [key for key in Settings.__dataclass_fields__ if f"`{key}`" not in reference] == []
