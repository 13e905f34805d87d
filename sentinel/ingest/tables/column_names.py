"""What the name of a column, or the path of a JSON key, says that it holds."""

import re
from collections.abc import Sequence

from sentinel.ingest.formats.identifiers import Role, may_be_clock, role_of, tells_devices_apart, words_of

# Where a table has several, the earlier name wins.
ENTITY = ("entity", "host", "hostname", "computer", "instance", "server", "machine", "node", "device")
METRIC = ("metric", "metricname", "series", "countername", "field", "variable", "measurement", "name", "key")
VALUE = ("value", "metricvalue", "countervalue", "val", "reading")
TIME_NAME = re.compile(r"(.*\.)?[_@]?(time|time[ _]?stamp|date[ _/]?time|ts|t|date|epoch)(\s*[(\[].*)?", re.IGNORECASE)

_HINT_OF_TIME = re.compile(
    r"time|date|stamp|day|epoch|when|unix|zeit|datum|fecha|^(index|key|x|sort\.0)$", re.IGNORECASE
)
_ITEM = re.compile(
    rf"\b({'|'.join(ENTITY)}|sensor|probe|meter|station|room|location|site|pod|container|service|channel|iface"
    r"|interface|disk|filesystem|item|parameter|signal|topic|target|slave|inverter|beacon|vehicle|asset)( name)?$"
)


def named(names: Sequence[str], meanings: tuple[str, ...]) -> str | None:
    normalised = {re.sub(r"^(tags|labels)\.|[\W_]", "", name.lower()): name for name in reversed(names)}
    return next((normalised[meaning] for meaning in meanings if meaning in normalised), None)


def named_at_any_depth(names: Sequence[str], meanings: tuple[str, ...]) -> str | None:
    """Also by the last steps of a path, as in `_source.host.name`."""
    for steps in (2, 1):
        ends = {".".join(name.split(".")[-steps:]): name for name in reversed(names)}
        if end := named(list(ends), meanings):
            return ends[end]
    return None


def entity_column(names: Sequence[str]) -> str | None:
    longer = tuple(name + end for name in ENTITY for end in ("name", "id"))
    return named(names, ENTITY) or named(names, longer) or named_at_any_depth(names, ENTITY + longer)


def is_plain_value(name: str) -> bool:
    """Whether it says nothing of what was measured."""
    return bool(re.fullmatch(r"values?(\.\w+Value)?|val|reading|data|[vy]", name, re.IGNORECASE))


def hints_at_time(name: str) -> bool:
    return bool(_HINT_OF_TIME.search(name)) or may_be_clock(name) or role_of(name) is Role.CLOCK


def names_an_item(name: str) -> bool:
    """Whether its values say which thing was measured, as those of `sensor_id` and `room` do."""
    return tells_devices_apart(name) or bool(_ITEM.search(words_of(name)))
