import pytest

from cpb.settings.combined import Settings
from cpb.settings.commands import COMMAND_KEYS
from cpb.settings.config import resolve
from cpb.support.errors import UsageError
from tests.helpers import CALIBRATION, ROOT, TEST, save

CLEAN = Settings(
    alpha=0.01, method="additive", classes=("no", "007"), merge={"a": ("b", "c")}, clip=True
)


def from_file(text, command="calibrate", **flags):
    return resolve(
        command, flags, save("c.yaml", text if isinstance(text, bytes) else text.encode())
    )[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "alpha: 0.01\nmethod: additive\nclasses: [no, 007]\nmerge: {a: [b, c]}\nclip: true\n",
        "Alpha:  1e-2\r\nMETHOD: 'Additive '\r\n"
        "classes: no, 007,\r\nmerge: a = b, c\r\nclip: Yes\r\n",
        "alpha: .01\nmethod: additive\nclasses:\n - no\n - 007\n"
        "merge:\n - a=b,c\nclip: on\nby:\nsize-bands: 32,96",
        "alpha:\xa00.01\nmethod: \uff41dditive\nclasses: no,007\nmerge:\n\xa0 a: b,c\nclip: true",
    ],
)
def test_configs_as_people_type_them(text, encoding):
    assert from_file(text.encode(encoding)) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alhpa: 0.1", "unknown key 'alhpa'. Did you mean alpha"),
        ("alpha: 0,1", "alpha is '0,1', but must be a number above 0 and below 1"),
        ("alpha: 10%", "alpha is '10%'"),
        ("alpha: nan", "alpha is 'nan'"),
        ("alpha: 0.1\nAlpha: 0.2", "set twice"),
        ("level: boxes", "level is 'boxes', but must be one of"),
        ("merge: person", "merge is 'person'"),
        ("size_bands: 96, 32", "must rise"),
        ("score_threshold: inf", "finite"),
        ("alpha = 0.1", "key: value"),
        ("classes: [a", "not valid YAML"),
        ("classes: {a: b}", "classes is"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(UsageError, match=message):
        from_file(text)


def test_a_flag_beats_the_file_and_each_command_reads_its_own_keys():
    text = "alpha: 0.2\niou: 0.7\nclip: true\nsplits: 5"
    assert from_file(text, alpha="0.3", clip=False) == Settings(alpha=0.3, iou=0.7)
    assert from_file(text, "match") == Settings(iou=0.7)


@pytest.mark.parametrize(
    "flags",
    [
        "--correction max",
        "--level coordinate --method additive --correction max",
        "--level image --by class",
        "--level coordinate --inner",
        "--alpha 0",
        "--alpha 1",
        "--no-such-flag",
    ],
)
def test_usage_errors(cli, flags):
    last = [word for word in flags.split() if word.startswith("--")][-1]
    assert last in cli.error("calibrate", *CALIBRATION, *flags.split(), code=2)


@pytest.mark.parametrize(
    ("command", "flags", "gives_it_meaning"),
    [
        ("compare", {"correction": "max", "methods": "adaptive"}, {"methods": "adaptive,additive"}),
        ("compare", {"beta": 0.1}, {"level": "image"}),
        ("evaluate", {"position_bins": 3}, {"confidence": "position"}),
        ("report", {"position_least_count": 3}, {"confidence": "position"}),
        ("evaluate", {"laece_bins": 3, "confidence": "bins"}, {"confidence": "localisation"}),
    ],
)
def test_a_flag_needs_the_feature_that_it_tunes(command, flags, gives_it_meaning):
    with pytest.raises(UsageError, match="means nothing here"):
        resolve(command, flags)
    assert set(flags) <= resolve(command, flags | gives_it_meaning)[1]


def test_a_config_may_hold_what_only_other_commands_use(caplog):
    assert from_file("beta: 0.1\nsize_bands: 150") == Settings(beta=0.1, size_bands=(150,))
    assert not caplog.records


def test_a_config_key_that_a_flag_makes_meaningless_is_dropped_with_a_note(cli):
    finished = cli(
        "calibrate", *CALIBRATION, "--config", save("c.yaml", b"by: class"), "--level", "recall"
    )
    assert (finished.code, "by is not used" in finished.err) == (0, True)


def test_evaluate_cannot_disagree_with_the_margin_file(cli, margin_file):
    arguments = ("evaluate", *TEST, "--margins", margin_file)
    assert "disagrees" in cli.error(*arguments, "--iou", "0.7", code=2)
    assert cli.json(*arguments, "--config", save("c.yaml", b"iou: 0.7")) == cli.json(
        *arguments, "--iou", "0.5"
    )


def test_the_default_config_holds_the_defaults():
    assert resolve("calibrate", {}, ROOT / "configs/default.yaml")[0] == Settings()


@pytest.mark.parametrize("config", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.stem)
def test_every_config_runs(cli, config):
    extra = ["--score-threshold", "0.1"] if config.stem == "paper-image" else []
    cli.json("calibrate", *CALIBRATION, "--config", config, *extra, "-o", "m.json")
    assert (
        cli.json("evaluate", *TEST, "--config", config, "--margins", "m.json")["verdict"]
        == "consistent"
    )


def test_every_setting_has_a_command():
    assert set(Settings.__dataclass_fields__) == set().union(*COMMAND_KEYS.values())
