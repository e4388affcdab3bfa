"""Options that commands share. Those for settings are made from `Settings` and `HELP`."""

import os
from collections.abc import Callable
from typing import Any

import click

from cpb.cli.help import HELP
from cpb.cli.output import escape_stray_bytes, refuse_clashing_outputs
from cpb.errors import UsageError
from cpb.settings import COMMAND_KEYS, Settings, flag

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_TRUTH = "Ground truth: COCO or BDD100K JSON (a file, folder, zip or gzip)."
_DETECTIONS = "The detector's output: COCO or BDD100K JSON."
_NAMED = " Repeat as name=path to compare several."
_LISTS = ("classes", "dt_classes", "size_bands", "confidence", "slice", "alphas", "methods")
_ALIASES = {"alphas": ["--alpha"], "methods": ["--method"]}


class _Command(click.Command):
    def invoke(self, context: click.Context) -> Any:
        refuse_clashing_outputs(context.params)
        return super().invoke(context)


def command(function: Callable[..., None]) -> click.Command:
    """A command with a flag for each of its settings, which reach it as they were typed."""
    made = click.command(cls=_Command, no_args_is_help=False)(function)
    made.params += [
        click.Option(["--config"], metavar="FILE", help="Settings in YAML. A flag beats the file."),
        click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
        *map(_setting, COMMAND_KEYS[function.__name__]),
    ]
    return made


def path(*names: str, help: str, metavar: str = "PATH", required: bool = False) -> Decorator:
    def only_one(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | None:
        if len(given) > 1:  # the last one would win, and the others be silently dropped
            raise UsageError(f"{option.opts[0]} is given twice. For several files, name a folder.")
        if given == ("",):  # as from an unset shell variable; it would mean the current folder
            raise UsageError(f"{option.opts[0]} is empty. Give it a path.")
        return given[0] if given else None

    return click.option(
        *names, metavar=metavar, help=help, required=required, multiple=True, callback=only_one
    )


def truth(required: bool = True) -> Decorator:
    return path("--gt", help=_TRUTH, required=required)


def detections(required: bool = True) -> Decorator:
    return path("--dt", help=_DETECTIONS, required=required)


def output(help: str, metavar: str = "FILE", required: bool = False) -> Decorator:
    return path("-o", "--output", help=help, metavar=metavar, required=required)


def _named(_: click.Context, option: click.Parameter, words: tuple[str, ...]) -> Any:
    """`name=path` as a pair. A bare path is its own name, and a single truth needs none."""
    parts = [(w, "", w) if "=" not in w or os.path.lexists(w) else w.partition("=") for w in words]
    if not all(name and file for name, _, file in parts):
        raise UsageError("Give each file as a path, or as name=path.")
    pairs = [(escape_stray_bytes(name), file) for name, _, file in parts]
    return pairs[0][1] if option.name == "gt" and len(pairs) == 1 else pairs


_SEVERAL: dict[str, Any] = {"metavar": "PATH", "required": True, "multiple": True}
truths: Decorator = click.option("--gt", help=_TRUTH + _NAMED, callback=_named, **_SEVERAL)
runs: Decorator = click.option("--dt", help=_DETECTIONS + _NAMED, callback=_named, **_SEVERAL)
margin_file = path("--margins", metavar="FILE", help="From `cpb calibrate`.", required=True)
table_format: Decorator = click.option(
    "--format",
    type=click.Choice(["text", "markdown", "csv"], False),
    default="text",
    help="For the tables.",
)


def _setting(key: str) -> click.Option:
    metavar, text = HELP[key]
    default = getattr(Settings(), key)
    if default or key == "seed":
        shown = ",".join(f"{v:g}" for v in default) if isinstance(default, tuple) else default
        text += f" Default: {shown}."
    if metavar is None:
        return click.Option([f"{flag(key)}/--no-{flag(key)[2:]}"], default=None, help=text)
    names = [flag(key), *_ALIASES.get(key, []), key]
    if key not in (*_LISTS, "merge"):
        return click.Option(names, metavar=metavar, help=text)

    def gathered(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
        return (given if key == "merge" else ",".join(given)) if given else None

    return click.Option(names, metavar=metavar, help=text, multiple=True, callback=gathered)
