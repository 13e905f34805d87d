"""Lines that name their fields without being JSON: logfmt's `status=200`, and LTSV's `status:200` between tabs."""

import re
from typing import Any

_PAIR = re.compile(r'(?<![^ ])([\w.@-]++)=(?:"((?:[^"\\]++|\\.)*+)"|([^ ]*+))')
_LABELLED = re.compile(r"[\w.-]++:[^\t]*+\t[\w.-]++:")


def named_fields(line: bytes) -> dict[str, Any]:
    """Empty for a line of another kind."""
    text = line.decode(errors="replace")
    if _LABELLED.match(text):
        return {label: value.strip("[]") for label, _, value in (field.partition(":") for field in text.split("\t"))}
    return {key: quoted or bare for key, quoted, bare in _PAIR.findall(text)}
