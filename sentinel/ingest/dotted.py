"""Makes an MQTT topic of a RabbitMQ routing key, in which the topic's slashes and its dots have all become dots.

In a known layout the other levels are counted off, and what remains is a name with dots. Elsewhere a dot is a slash.
"""

import re
from typing import NamedTuple

from sentinel.ingest.formats.detect import format_of
from sentinel.ingest.rules import TopicRule, filters_pattern, levels_in
from sentinel.ingest.settings import IngestSettings

# By the first level: how many levels follow the name, for a message that names its series and for a bare value.
_AFTER_THE_NAME = {
    "metrics": (0, 1),
    "visitors": (0, 0),
    "prometheus": (0, 1),
    "graphite": (0, 1),
    "influx": (0, 1),
    "telegraf": (1, 2),
    "collectd": (2, 2),
    "tele": (1, 1),
    "stat": (1, 1),
}
# Those of collectd's plugins whose instances tend to hold dots, which would otherwise be taken for the host's.
_COLLECTD_PLUGIN = re.compile(
    "(apache|bind|cgroups|curl|curl_json|curl_xml|dbi|df|disk|dns|ethstat|exec|filecount|GenericJMX|interface|ipmi|"
    "memcached|mysql|netlink|nginx|ntpd|ping|postgresql|processes|redis|sensors|snmp|statsd|tail|tcpconns|virt)(?:-|$)"
)


class Spellings(NamedTuple):
    """A key's topic, by the format of its payload."""

    usual: str
    bare: str
    collectd: str

    def of(self, payload: bytes) -> str:
        kind = format_of(payload)
        return self.bare if kind == "bare" else self.collectd if kind == "collectd" else self.usual


class Restorer:
    def __init__(self, settings: IngestSettings) -> None:
        self._ignored = filters_pattern(settings.ignore_topics + settings.also_ignore_topics)
        self._rules = [(pattern, rule) for rule in settings.rules for pattern in _rule_patterns(rule)]
        self._rules.sort(key=lambda pair: "(?P<name>" in pair[0].pattern)

    def spellings(self, key: str) -> Spellings:
        slashed = key.replace(".", "/")
        if self._ignored.fullmatch(slashed):
            return Spellings(slashed, slashed, slashed)
        for pattern, rule in self._rules:
            if found := pattern.fullmatch(key):
                levels = [level for level in found.groups() if level is not None]
                if rule.topic.endswith("#") and found.groups()[-1] is not None:
                    levels[-1] = levels[-1].replace(".", "/")
                topic = "/".join(levels)
                # A rule that names no entity leaves that to the layout, as long as it still applies.
                known = _by_layout(key.split("."))
                applies = filters_pattern([rule.topic]).fullmatch
                return Spellings(*(each if not rule.entity and applies(each) else topic for each in known))
        return _by_layout(key.split("."))


def _by_layout(levels: list[str]) -> Spellings:
    if levels[0] in _AFTER_THE_NAME:
        usual, bare = (_join(levels, 1, len(levels) - after) for after in _AFTER_THE_NAME[levels[0]])
    else:
        usual = bare = "/".join(levels)
    return Spellings(usual, bare, _of_collectd(levels))


def _join(levels: list[str], start: int, end: int) -> str:
    """With those from `start` to `end` as one level."""
    if end - start < 2:
        return "/".join(levels)
    return "/".join([*levels[:start], ".".join(levels[start:end]), *levels[end:]])


def _of_collectd(levels: list[str]) -> str:
    """PREFIX/HOST/PLUGIN[-INSTANCE]/TYPE[-INSTANCE], where only the host and the instances can hold a dot."""
    host = levels.index("collectd") + 1 if "collectd" in levels[:-3] else 1
    plugin, kind = len(levels) - 2, len(levels) - 1
    if plugin <= host:
        return "/".join(levels)
    for at in range(host + 1, len(levels) - 2):
        # Every dot after the plugin must come after a dash, and no domain follows a plugin.
        found = _COLLECTD_PLUGIN.match(levels[at])
        if found and _is_instance(found[1], levels[at:]):
            plugin = at
            later = (after for after in range(at + 1, len(levels)) if "-" in levels[after])
            kind = next(later, kind) if "-" in levels[at] else at + 1
            break
    parts = levels[host:plugin], levels[plugin:kind], levels[kind:]
    return "/".join([*levels[:host], *map(".".join, parts)])


def _is_instance(plugin: str, levels: list[str]) -> bool:
    """Whether these are the plugin's own, rather than the rest of a host such as db.redis-1.example.com."""
    stem, last_stem = levels[-2].partition("-")[0], levels[-1].partition("-")[0]
    if "-" not in levels[0] and "-" not in levels[1]:
        return False
    # A whole PLUGIN/TYPE at the end, as in cpu-0/cpu-idle or load/load, leaves nothing for this one.
    return stem == plugin or not (last_stem.startswith(stem) or _COLLECTD_PLUGIN.match(levels[-2]))


def _rule_patterns(rule: TopicRule) -> list[re.Pattern[str]]:
    """The rule's filter as it is, and with dots allowed in the level that names the entity. A group for each level."""
    wanted = rule.topic.split("/")
    naming = [level - (level > 0) for level in levels_in(rule.entity) if abs(level) <= len(wanted)]
    free = [at % len(wanted) for at in naming if wanted[at] == "+"] if wanted[-1] != "#" else []

    def pattern(dotted: int | None) -> re.Pattern[str]:
        groups = [
            "(?P<name>.+)" if at == dotted else "([^.]*)" if level == "+" else f"({re.escape(level)})"
            for at, level in enumerate(wanted)
        ]
        regex = r"\.".join(groups).replace(r"\*", "[^.]*").replace(r"\.(\#)", r"(?:\.(.*))?").replace(r"(\#)", "(.*)")
        return re.compile(regex, re.DOTALL)

    return [pattern(None), *map(pattern, free[-1:])]
