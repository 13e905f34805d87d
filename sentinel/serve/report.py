"""A report: the page's own styles and chart code, with the data, in one HTML file that asks for nothing else."""

import hashlib
import re
from base64 import b64encode
from pathlib import Path

import msgspec

from sentinel.common.atomic_write import replacing
from sentinel.common.errors import UserError

ASSETS = Path(__file__).with_name("assets")

_OPENING = '<!doctype html>\n<html lang="en" data-sentinel-report>\n'
_IMPORT = re.compile(r'^import \{[^}]*\} from "([^"]+)";\n', re.MULTILINE)


def check_report_path(path: Path, inputs: list[Path]) -> None:
    """Before any work. A slip of the shell, as in `--report *.csv`, must not cost a file."""
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "no such folder"))
    if path.is_file():
        with path.open("rb") as file:
            is_ours = file.read(len(_OPENING)) in (b"", _OPENING.encode())
        if not is_ours or any(one.exists() and one.samefile(path) for one in inputs):
            raise UserError(f"{path} is not a report, and is not overwritten; give --report another name")


def write_report(path: Path, content: object) -> None:
    """`content` is what assets/report.js shows."""
    style = _read(ASSETS / "uplot/uPlot.min.css") + _read(ASSETS / "page.css")
    library = f"/*\n{_read(ASSETS / 'uplot/LICENSE')}*/\n{_read(ASSETS / 'uplot/uPlot.iife.min.js')}"
    script = "\n".join(_modules(ASSETS / "report.js", {}).values())
    # With no "<" left in it, no name can end the element that holds the data.
    data = msgspec.json.encode(content).decode().replace("<", "\\u003c")
    policy = (
        f"default-src 'none'; script-src {_digest(library)} {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    with replacing(path) as file:
        file.write(
            f'{_OPENING}<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            "<title>Sentinel report</title>\n"
            f'<link rel="icon" href="data:image/svg+xml;base64,{_base64((ASSETS / "icon.svg").read_bytes())}">\n'
            f"<style>{style}</style>\n"
            "<body><noscript>This report needs JavaScript.</noscript>\n"
            f'<script type="application/json" id="content">{data}</script>\n'
            f'<script>{library}</script>\n<script type="module">{script}</script>\n'
        )


def _modules(path: Path, found: dict[Path, str]) -> dict[Path, str]:
    """A module after those it imports, each fit to be joined to the rest. So their top-level names must differ."""
    if path not in found:
        source = _read(path)
        for imported in _IMPORT.findall(source):
            _modules((path.parent / imported).resolve(), found)
        found[path] = re.sub(r"^export ", "", _IMPORT.sub("", source), flags=re.MULTILINE)
    return found


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


def _digest(text: str) -> str:
    return f"'sha256-{_base64(hashlib.sha256(text.encode()).digest())}'"
