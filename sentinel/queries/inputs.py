"""The query about what is arriving. In a cluster the inlets' owners answer it, since they decode."""

from collections import Counter

from sentinel.ingest.decode.dispatch import Dispatcher, Inputs
from sentinel.queries.query import Query


class ListInputs(Query[Dispatcher, Inputs]):
    def answer(self, dispatcher: Dispatcher) -> Inputs:
        return dispatcher.inputs()

    def merge(self, views: list[Inputs]) -> Inputs:
        # A worker remembers the topics of an inlet that it has given up, so the latest word counts.
        by_age = sorted((topic for view in views for topic in view.topics), key=lambda topic: topic.last_seen)
        topics = {topic.topic: topic for topic in by_age}.values()
        return Inputs(
            messages=sum(view.messages for view in views),
            rejected=dict(sum((Counter(view.rejected) for view in views), Counter())),
            partial=any(view.partial for view in views),
            topics=sorted(topics, key=lambda topic: (not topic.refusals, topic.topic)),
        )
