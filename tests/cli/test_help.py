import pkgutil
import re

import pytest
from typer.testing import CliRunner

from sentinel.cli import build_app, commands

APP = build_app()
NAMES = [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]


def help_of(*command):
    result = CliRunner().invoke(APP, [*command, "--help"], env={"COLUMNS": "200"})
    assert result.exit_code == 0
    return re.sub(r"\x1b\[[\d;]*m", "", result.stdout)


def test_every_command_is_listed_and_the_main_ones_come_first():
    listed = re.findall(r"^[│|] ([a-z][a-z-]+) ", help_of(), re.MULTILINE)
    assert sorted(listed) == sorted(NAMES)
    assert listed[:2] == ["demo", "run"]


@pytest.mark.parametrize("command", ["", *NAMES])
def test_help_shows_no_python_types_or_doubled_marks(command):
    assert not re.findall(r"<(?:bool|str|int|float|path|list)|\[\[|\.\.\.[\]}]\.\.\.", help_of(*command.split()))
