"""Every metric that Sentinel can serve."""

import ast
import re
from functools import cache
from pathlib import Path

from tests.support.prometheus import GOLDEN


@cache
def metric_names():
    """Those of the golden scrape, and those that the source spells out for a shell that the scrape does not cover."""
    names = set(re.findall(r"^# TYPE (sentinel_\w+)", GOLDEN.read_text(), re.MULTILINE))
    for file in (Path(__file__).parents[2] / "sentinel").rglob("*.py"):
        text = file.read_text()
        for node in ast.walk(ast.parse(text)) if "family(" in text or "single(" in text else ():
            match node:
                case ast.Call(ast.Name("family" | "single") | ast.Attribute(attr="family" | "single"), [first, *_]):
                    names |= {f"sentinel_{first.value}"} if isinstance(first, ast.Constant) else set()
    return names
