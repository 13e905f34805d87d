"""Decides which of a reading's numbers are no series, and says why."""

import fnmatch
import re
from collections.abc import Collection, Iterable

from sentinel.ingest.decode.topic_rules import TopicRule
from sentinel.ingest.formats.identifiers import may_be_clock, role_of
from sentinel.ingest.settings import IngestSettings


class SeriesPatterns:
    """Shell patterns, in any letter case, for a whole name or for its last step without the tags."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._match = re.compile("|".join(fnmatch.translate(text.lower()) for text in patterns) or "(?!)").match

    def __contains__(self, name: str) -> bool:
        name = name.lower()
        last_step = name.partition("{")[0].rpartition(".")[2].rpartition("/")[2]
        return bool(self._match(name) or (last_step != name and self._match(last_step)))


class LeftOut:
    def __init__(self, settings: IngestSettings) -> None:
        self._ignored = SeriesPatterns(settings.ignore_series + settings.also_ignore_series)
        self._kept: dict[TopicRule | None, SeriesPatterns] = {None: SeriesPatterns(settings.keep_series)}
        self._kept |= {rule: SeriesPatterns(settings.keep_series + rule.keep) for rule in settings.rules}

    def keeps(self, name: str, rule: TopicRule | None) -> bool:
        return name in self._kept[rule]

    def why(self, name: str, rule: TopicRule | None, beside: Collection[str] = (), known: str = "") -> str:
        """Empty for a series. `known` is a reason that the format or the value has given."""
        reason = "in ignore_series" if name in self._ignored else known or role_of(name, beside) or ""
        return "" if reason and self.keeps(name, rule) else str(reason)

    def depends_on_value(self, name: str, rule: TopicRule | None) -> bool:
        return may_be_clock(name) and not self.keeps(name, rule)
