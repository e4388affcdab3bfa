"""Options that commands share. Those for settings are made from the settings themselves."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

import typer

from cpb.cli.output import Output
from cpb.settings.combined import Settings
from cpb.settings.commands import COMMAND_KEYS, CONFIDENCE, GUARANTEE, MATCHING, READING
from cpb.settings.field import flag
from cpb.support.errors import UsageError

Command = Callable[..., int | None]  # it may return an exit code

_TRUTH = "Ground truth: COCO or BDD100K JSON, a YOLO data.yaml, Pascal VOC, MOT or a table."
_DETECTIONS = "The detector's output: COCO or BDD100K JSON, YOLO text files, MOT or a table."
_NAMED = " Repeat as name=path for several."
_ALIASES = {"alphas": ["--alpha"], "methods": ["--method"]}

# These go in the first panel of --help, and the other settings under their group.
_COMMON = ("alpha", "coverage", "level", "score_threshold", "classes")
_PANELS = {
    "The guarantee": GUARANTEE,
    "Matching": MATCHING,
    "Confidence scores": ("scores", *CONFIDENCE),
    "Reading the detections": READING,
}


def _only_one(option: typer.CallbackParam, given: list[str] | None) -> list[str] | None:
    if given and len(given) > 1:  # the last one would win, and the others be silently dropped
        raise UsageError(f"{option.opts[0]} is given twice. For several files, name a folder.")
    return _not_empty(option, given)


def _not_empty(option: typer.CallbackParam, given: list[str] | None) -> list[str] | None:
    if given and "" in given:  # as from an unset shell variable; it would mean the current folder
        raise UsageError(f"{option.opts[0]} is empty. Give it a path.")
    return given


def path_option(*names: str, help: str, metavar: str = "PATH", several: bool = False) -> Any:
    """The command gets one path, or None; with `several`, a list."""
    check = _not_empty if several else _only_one
    return typer.Option(*names, metavar=metavar, help=help, callback=check, show_default=False)


def switch(name: str, help: str, **more: Any) -> Any:
    return typer.Option(name, help=help, metavar=" ", **more)


def output_option(help: str, metavar: str = "FILE") -> Any:
    return path_option("-o", "--output", help=help, metavar=metavar)


Truth = Annotated[str, path_option("--gt", help=_TRUTH)]
Detections = Annotated[str, path_option("--dt", help=_DETECTIONS)]
OptionalTruth = Annotated[str | None, path_option("--gt", help=_TRUTH)]
OptionalDetections = Annotated[str | None, path_option("--dt", help=_DETECTIONS)]
Truths = Annotated[list[str], path_option("--gt", help=_TRUTH + _NAMED, several=True)]
Runs = Annotated[list[str], path_option("--dt", help=_DETECTIONS + _NAMED, several=True)]
_PHOTOGRAPHS = (
    "Draw the report's examples on these photographs, which it then contains. "
    "For a YOLO project's own: auto."
)
Photographs = Annotated[str | None, path_option("--images", metavar="FOLDER", help=_PHOTOGRAPHS)]
MarginFile = Annotated[str, path_option("--margins", metavar="FILE", help="From `cpb calibrate`.")]


def named_paths(words: list[str]) -> list[tuple[str, str]]:
    """Each `name=path` as a pair. A bare path is its own name."""
    parts = [(w, "", w) if "=" not in w or Path(w).exists() else w.partition("=") for w in words]
    if not all(name and file for name, _, file in parts):
        raise UsageError("Give each file as a path, or as name=path.")
    # A file's name may be any bytes, and a name goes into tables and charts.
    return [(name.encode(errors="backslashreplace").decode(), file) for name, _, file in parts]


def named_truths(words: list[str]) -> str | list[tuple[str, str]]:
    """A single truth needs no name."""
    pairs = named_paths(words)
    return pairs[0][1] if len(pairs) == 1 else pairs


def with_shared_options(command: Command, has_formats: bool) -> Command:
    """`command` with --json, and with --config and a flag for each of its settings.

    It is called with `out`, which prints its result, and with the settings as they were typed.
    """
    keys = COMMAND_KEYS.get(command.__name__, ())
    own = [p for p in inspect.signature(command).parameters.values() if p.name not in _GIVEN]
    single_paths = [p.name for p in own if _is_single_path(p.annotation)]
    parameters = [
        p.replace(annotation=Annotated[list[str], p.annotation.__metadata__[0]])
        if p.name in single_paths
        else p
        for p in own
    ]
    in_first_panel = [key for key in keys if _panel(key) is None]
    parameters += map(_setting_parameter, in_first_panel)
    if keys:
        config = path_option("--config", metavar="FILE", help="Settings in YAML. A flag beats it.")
        parameters.append(_parameter("config", list[str] | None, config))
        single_paths.append("config")
    json_flag = switch("--json", "Print one JSON object.")
    parameters.append(_parameter("as_json", bool, json_flag, False))
    if has_formats:
        formats = typer.Option(
            "--format", metavar="NAME", help="text, markdown or csv.", case_sensitive=False
        )
        parameters.append(_parameter("format", Literal["text", "markdown", "csv"], formats, "text"))
    for group in _PANELS.values():
        rest = (key for key in group if key in keys and key not in in_first_panel)
        parameters += map(_setting_parameter, rest)

    @wraps(command)
    def run(as_json: bool, format: str = "text", **given: Any) -> int | None:
        for name in single_paths:
            given[name] = given[name][0] if given[name] else None
        for key in keys:
            if isinstance(given[key], list) and get_origin(_type_of(key)) is tuple:
                given[key] = ",".join(given[key])
        return command(Output(as_json, format, given.get("output")), **given)

    parameters = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


_GIVEN = ("out", "settings")


def _is_single_path(annotation: Any) -> bool:
    metadata = getattr(annotation, "__metadata__", ())
    return any(getattr(option, "callback", None) is _only_one for option in metadata)


def _parameter(name: str, kind: Any, option: Any, default: Any = None) -> inspect.Parameter:
    annotation = Annotated[kind, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _type_of(key: str) -> Any:
    return Settings.__dataclass_fields__[key].type


def _panel(key: str) -> str | None:
    panels = (title for title, keys in _PANELS.items() if key in keys)
    return None if key in _COMMON else next(panels, None)


def _setting_parameter(key: str) -> inspect.Parameter:
    about, default = Settings.__dataclass_fields__[key].metadata, getattr(Settings(), key)
    text, names = about["help"], [flag(key), *_ALIASES.get(key, [])]
    if default or key == "seed":
        shown = ",".join(f"{v:g}" for v in default) if isinstance(default, tuple) else default
        text += f" Default: {shown}."
    kind: Any = list[str] if get_origin(_type_of(key)) in (tuple, dict) else str
    if about["value_name"] is None:
        kind, names = bool, [f"{flag(key)}/--no-{flag(key)[2:]}"]
    option = typer.Option(
        *names,
        metavar=about["value_name"] or " ",
        help=text,
        rich_help_panel=_panel(key),
        show_default=False,
    )
    return _parameter(key, kind | None, option)
