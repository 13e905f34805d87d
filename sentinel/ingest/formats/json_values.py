"""JSON as devices really write it, and nested values under flat names."""

import json
import re
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import msgspec

from sentinel.common.series_names import quote
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats import json_arrays
from sentinel.ingest.formats.limits import MAX_NAME_LENGTH, MAX_NESTING, MAX_READING_FIELDS, MAX_READINGS, check_count
from sentinel.ingest.formats.names import path_step, to_text

_strict = msgspec.json.Decoder()
# msgspec reads only what the standard allows, and tells of a fault by byte rather than by line and column.
_lenient = json.JSONDecoder(parse_int=float, strict=False)
_STRING_OR_C_NAN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|-?\b(?:nan|inf)\b', re.DOTALL)
_BRANCHES = frozenset({dict, list})
_PADDING = re.compile("[ \t\r\n\0\ufeff]*")


def load_documents(data: bytes) -> list[Any]:
    """The JSON documents in `data`, usually one. Raises RejectedError.

    What strict JSON forbids gets a second, slower decode: NaN and nan, 1e999, a byte-order mark, a closing NUL,
    raw control characters, and text that is not UTF-8.
    """
    try:
        try:
            return [_strict.decode(data)]
        except (msgspec.DecodeError, UnicodeDecodeError):
            return _load_leniently(to_text(data))
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise RejectedError("malformed", f"broken JSON: {error}") from None


def _load_leniently(text: str) -> list[Any]:
    if "nan" in text or "inf" in text:
        text = _STRING_OR_C_NAN.sub(lambda match: match[1] or "NaN", text)
    documents: list[Any] = []
    position = 0
    while (padding := _PADDING.match(text, position)) and padding.end() < len(text):
        document, position = _lenient.raw_decode(text, padding.end())
        documents.append(document)
        check_count(len(documents), MAX_READINGS, "readings in a message")
    return documents


class Arrays:
    """What `flatten` makes of arrays of objects that have names, ids or times."""

    __slots__ = ("names", "readings", "splits")

    def __init__(self, splits: bool) -> None:
        self.splits = splits  # whether items may be taken out as readings
        self.names: list[str] = []
        self.readings: list[tuple[str, dict[str, Any]]] = []  # each with a prefix for its series

    def resolve(self, path: str, items: list[Any]) -> dict[str, Any] | list[Any]:
        if not all(type(item) is dict for item in items):
            return items
        named: dict[str, Any] | None = {}
        if self.splits and json_arrays.holds_readings(path, items):
            self.readings += zip(repeat(json_arrays.prefix_of(path)), items)
        else:
            named = json_arrays.by_name(items)
        if named is None:
            return items
        self.names.append(path)
        return named


def flatten(tree: dict[str, Any], arrays: Arrays | None = None) -> dict[str, Any]:
    """Every leaf under a name of its own: `{"a": {"x": 1}, "b": [2]}` gives `a.x` and `b.0`. Raises RejectedError.

    Leaves are left as they are (see `numbers.to_number`), and so are names (see `names.valid_name`).
    """
    check_count(len(tree), MAX_READING_FIELDS, "fields in a reading")
    if _BRANCHES.isdisjoint(map(type, tree.values())):
        return tree
    leaves: dict[str, Any] = {}
    nested: dict[str, Any] = {}
    for key, value in tree.items():
        if type(value) is dict or type(value) is list:
            _gather(value, path_step(key), 2, nested, arrays)
        else:
            leaves[key] = value
    for key in sorted(leaves.keys() & nested.keys()):  # {"a.x": 1, "a": {"x": 2}}
        other = quote(key)
        while other in leaves or other in nested:
            other = quote(other)
        leaves[other] = leaves.pop(key)
    return leaves | nested


def _gather(
    branch: dict[str, Any] | list[Any], path: str, depth: int, leaves: dict[str, Any], arrays: Arrays | None
) -> None:
    if depth > MAX_NESTING:
        raise _too_deep()
    check_count(len(leaves) + len(branch), MAX_READING_FIELDS, "fields in a reading")
    path = path[:MAX_NAME_LENGTH]  # still too long with any key, and not copied whole into every one
    if arrays and type(branch) is list and branch:
        branch = arrays.resolve(path, branch)
    children: Iterable[tuple[Any, Any]] = branch.items() if isinstance(branch, dict) else enumerate(branch)
    for key, value in children:
        name = f"{path}.{path_step(str(key))}"
        if type(value) is dict or type(value) is list:
            _gather(value, name, depth + 1, leaves, arrays)
        else:
            leaves[name] = value


def _too_deep() -> RejectedError:
    return RejectedError("too_deep", f"JSON nested over {MAX_NESTING} levels deep")
