"""docs/ lists every metric, setting and route, and names and links to nothing that is gone."""

import re
import shlex
import tomllib
from itertools import takewhile
from pathlib import Path

import msgspec
import pytest
import typer
from msgspec import inspect

from sentinel.cli import build_app
from sentinel.config import Settings, load_settings
from tests.support.metric_names import metric_names
from tests.support.source import EngineSource

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {str(page.relative_to(DOCS)): page.read_text() for page in DOCS.rglob("*.md")}
ROWS = [
    [cell.strip() for cell in line.split("|")[1:]]
    for text in PAGES.values()
    for line in text.splitlines()
    if line.startswith("| ")
]


def listed(pattern):
    """What the first column of any table has between backticks."""
    return {name for row in ROWS for name in re.findall(f"`({pattern})`", row[0])}


def settings_of(model, where=""):
    """Each setting's name and field."""
    for field in model.fields:
        name, kind = where + field.encode_name, field.type
        if isinstance(kind, inspect.StructType):
            yield from settings_of(kind, f"{name}.")
        elif isinstance(kind, inspect.VarTupleType) and isinstance(kind.item_type, inspect.StructType):
            yield from settings_of(kind.item_type, f"{name}[].")
        else:
            yield name, field


SETTINGS = dict(settings_of(inspect.type_info(Settings)))
SECTIONS = "|".join(Settings.__struct_fields__)


def test_every_metric_is_listed_and_none_is_stale():
    assert listed(r"sentinel_\w+") == metric_names()


@pytest.mark.parametrize("folder", ["docs", "deploy"])
def test_only_metrics_that_exist_are_mentioned(folder):
    files = [file for file in (ROOT / folder).rglob("*") if file.suffix in (".md", ".yml", ".yaml", ".json")]
    mentioned = {name for file in files for name in re.findall(r"\bsentinel_[a-z0-9_]*[a-z0-9]\b", file.read_text())}
    assert mentioned
    assert mentioned - metric_names() == set()


def test_every_setting_is_listed_and_none_is_stale():
    assert listed(rf"timezone|(?:{SECTIONS})(?:\[\])?\.[\w.\[\]]+") == set(SETTINGS)


def test_only_settings_that_exist_are_mentioned():
    known = {name.replace("[]", "") for name in SETTINGS}
    known |= {name.rpartition(".")[0] for name in known}
    mentioned = set(re.findall(rf"`((?:{SECTIONS})\.[a-z_.]+)(?:`| =)", "".join(PAGES.values())))
    assert {name for name in mentioned - known if not re.search(r"\.(py|md|csv|html|json|yml|toml)$", name)} == set()


def test_the_listed_defaults_are_the_real_ones():
    rows = [
        row for row in ROWS if row[0].split(",")[0].strip("`") in SETTINGS and f"| {row[0]} |" in PAGES["settings.md"]
    ]
    literal = [(row[0], row[1]) for row in rows if re.fullmatch("`[^`]+`", row[1])]
    assert len(literal) > 40
    for names, default in literal:
        for name in re.findall("`([^`]+)`", names):
            real = msgspec.json.decode(msgspec.json.encode(SETTINGS[name].default))
            assert tomllib.loads(f"it = {default.strip('`')}")["it"] == real, name


def test_every_route_is_listed_and_none_is_stale():
    def spelt(method, path):
        return f"{method} {re.sub(r'<[^>]+>|[A-Z]+', '*', path)}"

    rules = EngineSource().client.application.url_map.iter_rules()
    served = {spelt(method, rule.rule) for rule in rules for method in rule.methods - {"HEAD", "OPTIONS"}}
    assert {spelt(*route.split()) for route in listed(r"(?:GET|POST|PUT|PATCH|DELETE) /[^`\s]*")} == served


def blocks_of(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def test_the_examples_use_commands_and_options_that_exist():
    commands = typer.main.get_command(build_app()).commands
    shell = "".join(blocks_of("".join([(ROOT / "README.md").read_text(), *PAGES.values()]), "sh"))
    lines = re.findall(r"(?m)^sentinel .+", shell.replace("\\\n", " "))
    assert len(lines) > 30
    for line in lines:
        _, name, *words = takewhile(lambda word: word != "|", shlex.split(line, comments=True))
        known = {option for param in commands[name].params for option in (*param.opts, *param.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("guide", sorted(name for name in PAGES if name.startswith("guides/")))
def test_a_guides_settings_load_and_notify_somebody(guide, tmp_path):
    [text] = blocks_of(PAGES[guide], "toml")
    (tmp_path / "sentinel.toml").write_text(text)
    notify = load_settings(tmp_path / "sentinel.toml").notify
    assert notify.alertmanager or notify.webhook or notify.mqtt


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    titles = re.findall(r"(?m)^#+ (.+)", prose_of(page))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    links = [
        (page, *link)
        for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]
        for link in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    ]
    assert len(links) > 50
    broken = []
    for page, path, anchor in links:
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert broken == []
