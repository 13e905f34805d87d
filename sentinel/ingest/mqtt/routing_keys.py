"""Makes an MQTT topic of a RabbitMQ routing key, in which the topic's slashes and its dots have all become dots.

In a known layout the other levels are counted off, and what remains is a name with dots. Elsewhere a dot is a slash.
"""

import re
from typing import NamedTuple

from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.topic_rules import TopicRule, filters_pattern, levels_in
from sentinel.ingest.decode.topics import SPARKPLUG_ROOT
from sentinel.ingest.formats.detect import format_of
from sentinel.ingest.mqtt.message import Message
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
# collectd's PLUGIN[-INSTANCE]/TYPE[-INSTANCE]. Dots in an instance are told from the host's by what stands beside them.
_TYPES_BY_PLUGIN = {
    "apache": "apache_",
    "curl": "response_",
    "df": "df_|percent_",
    "disk": "disk_|pending_",
    "interface": "if_",
    "mysql": "mysql_",
    "nginx": "nginx_",
    "postgresql": "pg_",
    "processes": "ps_",
}
_TYPES_OF_NAMED_THINGS = r"ping\w*|gauge|derive|counter|count|latency|objects|delay|time_\w+|frequency_offset"
_COLLECTD_ENDINGS = [
    re.compile(rf"(.+)\.({plugin})\.({kind})", re.DOTALL)
    for plugin, kind in (
        *((f"{plugin}-.+", rf"(?:{types})\w+(?:-.+)?") for plugin, types in _TYPES_BY_PLUGIN.items()),
        ("[^.]+", f"(?:{_TYPES_OF_NAMED_THINGS})-.+"),
        ("[^.]+", "[^.]+"),
    )
]
_SPARKPLUG = re.compile(r"(.+?)\.(?:(N(?:BIRTH|DATA|DEATH|CMD))|(D(?:BIRTH|DATA|DEATH|CMD))\.([^.]+))\.(.+)", re.DOTALL)
_LONGEST_KEY = 1000  # for the patterns, which go back and forth; no sender's host and series need more
_CACHE_BYTES = 16 << 20
UNWANTED = ""  # stands for the topic of a message that no filter asks for


class TopicCandidates(NamedTuple):
    """A key's topic, by the format of its payload."""

    usual: str
    bare: str
    collectd: str

    def of(self, payload: bytes) -> str:
        if payload[:1] in (b"{", b"["):  # the commonest, and the quickest to tell
            return self.usual
        kind = format_of(payload)
        return self.bare if kind == "bare" else self.collectd if kind == "collectd" else self.usual


class TopicResolver:
    def __init__(self, settings: IngestSettings, filters: tuple[str, ...] = ("#",)) -> None:
        self._wanted = filters_pattern([*filters, *(each.replace(".", "/") for each in filters)]).fullmatch
        self._cache = BoundedCache(_CACHE_BYTES)
        self._ignored = filters_pattern(settings.ignore_topics + settings.also_ignore_topics)
        self._rules = [(pattern, rule) for rule in settings.rules for pattern in _rule_patterns(rule)]
        self._rules.sort(key=lambda pair: "(?P<name>" in pair[0].pattern)

    def candidates(self, key: str) -> TopicCandidates:
        slashed, ignored = key.replace(".", "/"), self._ignored.fullmatch
        topics = self._guess(key) if len(key) <= _LONGEST_KEY else [slashed] * len(TopicCandidates._fields)
        topics = [slashed if ignored(slashed) and not ignored(topic) else topic for topic in topics]
        # A filter that was written for more levels than the layout has is served as it was written.
        fallback = slashed if self._wanted(slashed) else UNWANTED
        return TopicCandidates(*(topic if self._wanted(topic) else fallback for topic in topics))

    def restore(self, messages: list[Message]) -> list[Message]:
        """The wanted ones of the messages from RabbitMQ's MQTT plugin, which makes a slash of every dot."""
        known = self._cache.entries.get
        for message in messages:
            if (candidates := known(message.topic)) is None:
                candidates = self.candidates(message.topic.replace("/", "."))
                self._cache.put(message.topic, candidates, 4 * len(message.topic) + 250)
            message.topic = candidates.of(message.payload)
        return [message for message in messages if message.topic != UNWANTED]

    def binding_for(self, topic_filter: str) -> str:
        """What to subscribe to: RabbitMQ's `+` matches no name with dots, so where one may stand, it takes a `#`."""
        levels = topic_filter.split("/")
        for dotted in (at for at, level in enumerate(levels) if level == "+"):
            example = [
                "a.b" if at == dotted else "a" if level in ("+", "#") else level for at, level in enumerate(levels)
            ]
            if "/".join(example) in self._guess(".".join(example)):
                return widened(topic_filter)
        return topic_filter

    def _guess(self, key: str) -> TopicCandidates:
        for pattern, rule in self._rules:
            if found := pattern.fullmatch(key):
                levels = [level for level in found.groups() if level is not None]
                if rule.topic.endswith("#") and found.groups()[-1] is not None:
                    levels[-1] = levels[-1].replace(".", "/")
                topic = "/".join(levels)
                # A rule that names no entity leaves that to the layout, as long as it still applies.
                known = _by_layout(key.split("."))
                applies = filters_pattern([rule.topic]).fullmatch
                return TopicCandidates(*(each if not rule.entity and applies(each) else topic for each in known))
        return _by_layout(key.split("."))


def widened(topic_filter: str) -> str:
    """With a `#` in place of its first `+` and all that follows."""
    before, plus, _ = topic_filter.partition("+")
    return before + "#" if plus else before


def _by_layout(levels: list[str]) -> TopicCandidates:
    if levels[:2] == ["spBv1", "0"]:
        return TopicCandidates(*[_of_sparkplug(levels[2:])] * len(TopicCandidates._fields))
    if levels[0] in _AFTER_THE_NAME:
        usual, bare = (_join(levels, 1, len(levels) - after) for after in _AFTER_THE_NAME[levels[0]])
    else:
        usual = bare = "/".join(levels)
    return TopicCandidates(usual, bare, _of_collectd(levels))


def _join(levels: list[str], start: int, end: int) -> str:
    """With those from `start` to `end` as one level."""
    if end - start < 2:
        return "/".join(levels)
    return "/".join([*levels[:start], ".".join(levels[start:end]), *levels[end:]])


def _of_sparkplug(levels: list[str]) -> str:
    """A group may have dots, and so may the last name."""
    found = _SPARKPLUG.fullmatch(".".join(levels))
    return SPARKPLUG_ROOT + "/".join(filter(None, found.groups()) if found else levels)


def _of_collectd(levels: list[str]) -> str:
    host = levels.index("collectd") + 1 if "collectd" in levels[:-3] else 1
    rest = ".".join(levels[host:])
    found = next(filter(None, (ending.fullmatch(rest) for ending in _COLLECTD_ENDINGS)), None)
    return "/".join([*levels[:host], *found.groups()] if found else levels)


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
