"""Options that commands share. Those for settings are made from `Settings` and `HELP`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cpb.cli.help import HELP
from cpb.errors import UsageError
from cpb.settings import COMMAND_KEYS, Settings, flag

_TRUTH = "Ground truth: COCO or BDD100K JSON (a file, folder, zip or gzip)."
_DETECTIONS = "The detector's output: COCO or BDD100K JSON."
_NAMED = " Repeat as name=path to compare several."

Truth = Annotated[Path, Option("--gt", metavar="PATH", help=_TRUTH)]
Detections = Annotated[Path, Option("--dt", metavar="PATH", help=_DETECTIONS)]
MaybeTruth = Annotated[Path | None, Option("--gt", metavar="PATH", help=_TRUTH)]
MaybeDetections = Annotated[Path | None, Option("--dt", metavar="PATH", help=_DETECTIONS)]
Truths = Annotated[list[str], Option("--gt", metavar="PATH", help=_TRUTH + _NAMED)]
Runs = Annotated[list[str], Option("--dt", metavar="PATH", help=_DETECTIONS + _NAMED)]
MarginFile = Annotated[Path, Option("--margins", metavar="FILE", help="From `cpb calibrate`.")]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="Settings in YAML. A flag beats the file.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Format = Annotated[str, Option("--format", metavar="NAME", help="text, markdown or csv.")]

_LISTS = ("classes", "dt_classes", "size_bands", "confidence", "slice", "alphas", "methods")
_ALIASES = {"alphas": ["--alpha"], "methods": ["--method"]}


def output_option(meaning: str, metavar: str = "FILE") -> Any:
    return Option("--output", "-o", metavar=metavar, help=meaning)


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each of its settings. They reach it in `**options`, as typed."""
    signature = inspect.signature(command)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    flags = [_parameter(key) for key in COMMAND_KEYS[command.__name__]]

    def run(**arguments: Any) -> None:
        for key in _LISTS:
            if arguments.get(key):
                arguments[key] = ",".join(arguments[key])
        command(**{key: value for key, value in arguments.items() if value not in (None, [])})

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__signature__ = signature.replace(parameters=own + flags)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + flags}
    return run


def named_paths(words: list[str]) -> list[tuple[str, str]]:
    """`name=path` as a pair. A bare path is its own name."""
    pairs = [(w, "", w) if "=" not in w or Path(w).exists() else w.partition("=") for w in words]
    if not all(name and path for name, _, path in pairs):
        raise UsageError("Give each file as a path, or as name=path.")
    return [(name, path) for name, _, path in pairs]


def named_truths(words: list[str]) -> str | list[tuple[str, str]]:
    pairs = named_paths(words)
    return pairs[0][1] if len(pairs) == 1 else pairs


def _parameter(key: str) -> inspect.Parameter:
    metavar, text = HELP[key]
    default = getattr(Settings(), key)
    if default or key == "seed":
        shown = ",".join(f"{v:g}" for v in default) if isinstance(default, tuple) else default
        text += f" Default: {shown}."
    kind: Any = list[str] if key in (*_LISTS, "merge") else str
    names = [flag(key), *_ALIASES.get(key, [])]
    if metavar is None:
        kind, names = bool, [f"{flag(key)}/--no-{flag(key)[2:]}"]
    option = Option(*names, metavar=metavar, help=text, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
