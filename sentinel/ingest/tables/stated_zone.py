"""The time zone that a file states once, in its header or above it."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sentinel.common.errors import UserError
from sentinel.ingest.tables.column_names import named
from sentinel.ingest.tables.datetimes import named_offset
from sentinel.ingest.tables.table import Table

_STATEMENT = re.compile(r"(?:time[ _-]?zone|\btz|utc[ _]?offset|\btime(?:stamp)?s (?:are|in))\b\W*?([\w+-].*)", re.I)
_OFFSET = re.compile(r"(?:(?:UTC|GMT) ?|^|[ (\[])([-+\u2212])(\d\d?)(?::?(\d\d))?(?![\d.])", re.IGNORECASE)
_OFFSET_SECONDS = re.compile(r"(utc|gmt|tz|timezone)_?offset(_seconds)? -?\d+00", re.IGNORECASE)
_ZONE_COLUMN = ("timezone", "tz", "utcoffset")
_BIAS = re.compile(r"\)\((-?\d{1,3})\)")  # Windows gives the minutes by which UTC is ahead
_REGION = re.compile(r"\b(?:A[a-z]{3,9}|Europe|Indian|Pacific|Etc|US|Canada)(?:/[A-Z][\w+-]+)+")
_UNIVERSAL = re.compile(r"(?<![a-z])(?:utc|gmt|zulu)(?![a-z])|(?-i:(?<=[a-z])(?:Utc|UTC))", re.IGNORECASE)
_LOWER_CASE_NAME = re.compile(r"(?<=[_( ])(?:[ecmp][sd]t|ces?t|jst|ist|bst)\)?$")  # as in time_est
_NAME = re.compile(
    r"(?<![A-Za-z])(?:[A-Z]{1,2}[SD]T|[CEWM]ET|MSK|MES?Z|(?:HK|SG|BR|AR|IC|PK|PH|WA|CA|EA)T)(?![A-Za-z])"
    r"|\b(?:Eastern|Central|Mountain|Pacific|(?:Standard|Daylight|Summer) Time)\b"
)


def stated_zone(table: Table, columns: tuple[str, ...], configured: tzinfo, year: int) -> tzinfo | None:
    """From the names of the time's `columns`, the header's other rows, or a line such as `Time zone: UTC+1`."""
    above, places = table.grid.above, [table.names.index(name) for name in columns]
    headings = [row[at] for row in above[-3:] if len(row) >= len(table.names) for at in places if len(row[at]) < 20]
    statements = [found[1] for row in above if (found := _STATEMENT.search(" ".join(row)[:500]))]
    statements += [_as_offset(row[1]) for row in above if _OFFSET_SECONDS.fullmatch(" ".join(row))]
    for text in (*columns, *_zone_column(table), *statements, *(cell for cell in headings if ":" not in cell)):
        try:
            if zone := _zone(text, configured, year):
                return zone
        except (ValueError, ZoneInfoNotFoundError):
            raise UserError(
                f"{table.source.label} gives its time zone as {text!r:.80}, which is not the configured one and can "
                "mean several; set timezone in the configuration, or write an offset such as UTC-05:00 there"
            ) from None
    return None


def _zone_column(table: Table) -> list[str]:
    name = named(table.names, _ZONE_COLUMN)
    zones = list(set(table.first.sample(name))) if name else []
    if len(zones) > 1:
        raise UserError(f"{table.source.label} has several time zones in column {name!r}; write each into its time")
    return zones


def _as_offset(seconds: str) -> str:
    hours, minutes = divmod(abs(int(seconds)) // 60, 60)
    return f"{'-' if seconds[0] == '-' else '+'}{hours:02}:{minutes:02}"


def _zone(text: str, configured: tzinfo, year: int) -> tzinfo | None:
    if region := _REGION.search(text):
        return ZoneInfo(region[0])
    if bias := _BIAS.search(text):
        return timezone(-timedelta(minutes=int(bias[1])))
    if offset := _OFFSET.search(text):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(size if offset[1] == "+" else -size)
    if _UNIVERSAL.search(text):
        return UTC
    if name := _NAME.search(_LOWER_CASE_NAME.sub(lambda match: match[0].upper(), text)):
        if " Time" in text or not name[0].isupper():  # a name in words cannot be checked, only a zone's absence
            if configured.utcoffset(None) is not None:
                raise ValueError
        else:
            named_offset(name[0], year, configured)
        return configured
    return None
