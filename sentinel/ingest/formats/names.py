"""How series are named. Names are never tidied, so that two of them cannot become one."""

import re

from sentinel.common.series_names import quote

Tags = tuple[tuple[str, str], ...]

_UNENCODABLE = re.compile("[\ud800-\udfff\ufffd]")


def to_text(raw: bytes) -> str:
    """Bytes that are not UTF-8 stay distinct, as surrogates, until `valid_name` spells them out."""
    return raw.decode(errors="surrogateescape")


def valid_name(name: str) -> str:
    """The name as valid UTF-8: what cannot be encoded becomes U+FFFD and its code, and so does U+FFFD itself."""
    return name if name.isascii() else _UNENCODABLE.sub(_spell, name)


def _spell(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\ufffdx{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else f"\ufffdu{code:04x}"


def without_entity(tags: Tags, entity: str) -> Tags:
    """Leaves out a tag that only names the entity."""
    return tags and tuple(tag for tag in tags if tag[1] != entity or tag[0] not in ("host", "hostname", "instance"))


def series_name(measurement: str, field: str, suffix: str = "") -> str:
    """`disk.used{path=/var}`. The suffix comes from `tag_suffix`."""
    if not measurement:
        return valid_name(field + suffix) or '""'
    return valid_name(f"{path_step(measurement)}.{field}{suffix}")


def path_step(key: str) -> str:
    """A key as one step of a dotted name: quoted if it holds a dot itself."""
    return quote(key) if "." in key or '"' in key else key
