"""The queries about what is arriving: one to whoever decodes, one to the engines, and their answers side by side."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection

import msgspec

from sentinel.common.text import holding
from sentinel.engine.untimely import Untimely, most_untimely
from sentinel.ingest.decode.dispatch import Dispatcher, Inputs, Topic
from sentinel.ingest.decode.topics import locate, pattern_of
from sentinel.queries.metrics import ENGINE_REASONS
from sentinel.queries.query import Limit, Pattern, Query, StateAccess

_MOST_UNTIMELY = 100  # entities


class ListInputs(Query[Dispatcher, Inputs]):
    """In a cluster the inlets' owners answer it, since they decode."""

    def answer(self, dispatcher: Dispatcher) -> Inputs:
        return dispatcher.inputs()

    def merge(self, views: list[Inputs]) -> Inputs:
        # A worker remembers the topics of an inlet that it has given up, so the latest word counts.
        by_age = sorted((topic for view in views for topic in view.topics), key=lambda topic: topic.last_seen)
        return Inputs(
            messages=sum(view.messages for view in views),
            rejected=_summed([view.rejected for view in views]),
            partial=any(view.partial for view in views),
            topics=list({topic.topic: topic for topic in by_age}.values()),
            crowded=sorted({pattern for view in views for pattern in view.crowded}),
        )


class Intake(msgspec.Struct):
    refused: dict[str, int]  # values, by reason
    untimely: list[Untimely]
    retired: dict[str, float]


class GetIntake(Query[StateAccess, Intake]):
    def answer(self, state: StateAccess) -> Intake:
        with state.reading() as engine:
            untimely = most_untimely(engine.registry, _MOST_UNTIMELY)
            refused = {reason: int(engine.fates[fate]) for reason, fate in ENGINE_REASONS.items()}
            own = Intake(refused, untimely, dict(engine.registry.retired))
        return self.merge([own])

    def merge(self, views: list[Intake]) -> Intake:
        untimely = (one for view in views for one in view.untimely)
        return Intake(
            _summed([view.refused for view in views]),
            heapq.nsmallest(_MOST_UNTIMELY, untimely, key=lambda one: (-one.values, one.entity)),
            {name: time for view in views for name, time in view.retired.items()},
        )


class TopicGroup(msgspec.Struct):
    pattern: str
    total: int
    faulty: int
    entities: int
    formats: list[str]
    last_seen: float
    partial: bool
    topics: list[str]  # the first of them


class Arrivals(msgspec.Struct):
    messages: int
    rejected: dict[str, int]
    partial: bool
    patterns: list[TopicGroup]
    topics: list[Topic]
    refused_values: dict[str, int]
    untimely: list[Untimely]


class TopicChoice(msgspec.Struct, forbid_unknown_fields=True):
    search: Pattern = ""  # in a topic or the names of its entities
    limit: Limit = 10_000  # topics of each pattern

    def arrivals(self, inputs: Inputs, intake: Intake) -> Arrivals:
        """Faults first, among the patterns and within each."""
        groups = defaultdict[str, list[Topic]](list)
        present = filter(None, (_without(topic, intake.retired) for topic in inputs.topics))
        for topic in sorted(present, key=_urgency):
            if holding([topic.topic, *topic.entities], self.search):
                groups[pattern_of(topic.topic)].append(topic)
        patterns = [self._group(*item, item[0] in inputs.crowded) for item in groups.items()]
        patterns.sort(key=lambda group: "" if group.faulty else group.pattern)
        topics = sorted((topic for group in groups.values() for topic in group[: self.limit]), key=_urgency)
        untimely = [one for one in intake.untimely if holding([one.entity], self.search)]
        return Arrivals(inputs.messages, inputs.rejected, inputs.partial, patterns, topics, intake.refused, untimely)

    def _group(self, pattern: str, topics: list[Topic], partial: bool) -> TopicGroup:
        return TopicGroup(
            pattern,
            total=len(topics),
            faulty=sum(any(refusal.is_fault for refusal in topic.refusals.values()) for topic in topics),
            entities=len({name for one in topics if one.entities or not one.sampled for name in _owners(one)}),
            formats=sorted({name for topic in topics for name in topic.formats}),
            last_seen=max(topic.last_seen for topic in topics),
            partial=partial,
            topics=[topic.topic for topic in topics[: self.limit]],
        )


def _urgency(topic: Topic) -> tuple[bool, bool, bool, str]:
    """A message that is broken says more than one that merely has no number."""
    faults = {reason for reason, refusal in topic.refusals.items() if refusal.is_fault}
    return not faults - {"no_values", "skipped_value"}, not faults, not topic.refusals, topic.topic


def _owners(topic: Topic) -> Collection[str]:
    """Until a value of it has been read, only its name tells."""
    return topic.entities.keys() or {locate(topic.topic)[0]}


def _without(topic: Topic, retired: dict[str, float]) -> Topic | None:
    """None if it is only the retired entities', and has not been refused since."""
    owners = _owners(topic)
    if not (times := [retired[name] for name in owners if name in retired]):
        return topic
    if len(times) == len(owners) and all(refusal.time <= max(times) for refusal in topic.refusals.values()):
        return None
    return msgspec.structs.replace(
        topic, entities={e: kinds for e, kinds in topic.entities.items() if e not in retired}
    )


def _summed(counts: list[dict[str, int]]) -> dict[str, int]:
    return dict(sorted(sum(map(Counter, counts), Counter[str]()).items()))
