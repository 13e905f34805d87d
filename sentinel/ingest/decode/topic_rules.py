"""Topic rules: what a user says about topics that Sentinel would not understand by itself."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from sentinel.common.settings_section import Section
from sentinel.ingest.decode.rejections import RejectedError

FormatName = Literal["json", "telegraf_json", "line_protocol", "collectd", "graphite", "prometheus", "bare"]

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_LEVEL = re.compile(r"-?[0-9]{1,5}")


class TopicRule(Section, frozen=True):
    """In `entity`, `series` and `time`, {2} is the topic's second level, {-1} its last, and {id} a field or tag."""

    topic: str
    format: FormatName | None = None
    entity: str | None = None
    series: str | None = None
    time: str | None = None  # one placeholder, or "arrival"
    counters: tuple[str, ...] = ()  # patterns of series names
    prefix: str | None = None  # what comes before the host in Graphite's paths
    keep: tuple[str, ...] = ()  # patterns of the series to learn although they would be left out

    def __post_init__(self) -> None:
        filters_pattern([self.topic])
        for template in (self.entity, self.series):
            if template is not None and (not template or set("{}") & set(_PLACEHOLDER.sub("", template))):
                raise ValueError(f"{template!r} is not a template such as {{2}}, {{device}} or {{2}}-{{device}}")
        if self.time not in (None, "arrival") and not _PLACEHOLDER.fullmatch(self.time or ""):
            raise ValueError('time must be a field such as "{sent_at}", a topic level such as "{3}", or "arrival"')
        depth = None if self.topic.endswith("#") else self.topic.count("/") + 1
        for level in levels_in(self.entity, self.series, self.time):
            if level == 0 or (depth and abs(level) > depth):
                raise ValueError(f"{self.topic} has no level {level}; levels count from 1")

    def spare_levels(self, levels: Sequence[str], with_last: bool) -> list[str]:
        """The levels under wildcards, and the last if asked, that no template uses: they tell topics apart."""
        used = {
            level - 1 if level > 0 else level + len(levels) for level in levels_in(self.entity, self.series, self.time)
        }
        wanted = self.topic.split("/")
        free = [wanted[min(at, len(wanted) - 1)] != level for at, level in enumerate(levels)]
        free[-1] |= with_last
        return [level for at, level in enumerate(levels) if free[at] and at not in used]


def fields_in(*templates: str | None) -> tuple[str, ...]:
    """The fields or tags that the templates refer to."""
    return tuple(dict.fromkeys(key for key in _keys_in(templates) if not _LEVEL.fullmatch(key)))


def fill(template: str, levels: Sequence[str], tags: Mapping[str, str]) -> str:
    def look_up(placeholder: re.Match[str]) -> str:
        key = placeholder[1]
        try:
            return levels[int(key) - (int(key) > 0)] if _LEVEL.fullmatch(key) else tags[key]
        except LookupError:
            raise missing(key) from None

    return _PLACEHOLDER.sub(look_up, template)


def missing(key: str) -> RejectedError:
    return RejectedError("rule_mismatch", f"the topic's rule uses {{{key}}}, which this message lacks")


def filters_pattern(filters: Iterable[str]) -> re.Pattern[str]:
    """Matches in full the topics of any of these MQTT filters, in which `*` also stands for part of a level."""
    return re.compile("|".join(map(_filter_regex, filters)) or "(?!)", re.DOTALL)


def _filter_regex(text: str) -> str:
    if not re.fullmatch(r"(?:(?:\+|[^+#/]*)/)*(?:[+#]|[^+#/]*)", text) or not text:
        raise ValueError(f"{text!r} is not a topic filter: + must fill a level, and # must be the last level")
    regex = re.escape(text).replace(r"\+", "[^/]*").replace(r"\*", "[^/]*")
    return regex.replace(r"/\#", "(?:/.*)?").replace(r"\#", ".*")


def _keys_in(templates: Iterable[str | None]) -> list[str]:
    return [key for template in templates for key in _PLACEHOLDER.findall(template or "")]


def levels_in(*templates: str | None) -> list[int]:
    return [int(key) for key in _keys_in(templates) if _LEVEL.fullmatch(key)]
