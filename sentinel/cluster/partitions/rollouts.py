"""A rollout moves from partition to partition, so the coordinator tells each of what has happened in the others."""

from collections import defaultdict
from collections.abc import Mapping

from sentinel.cluster.partitions.incident_views import PartitionAlerts
from sentinel.cluster.scatter import ScatterGather
from sentinel.common.units import MINUTE
from sentinel.engine import turnover
from sentinel.engine.commands import RolledOut
from sentinel.queries.query import Query, StateAccess

_TIMEOUT = 2.0  # seconds


class PollTurnover(Query[StateAccess, turnover.Turnover]):
    since: float

    def answer(self, state: StateAccess) -> turnover.Turnover:
        with state.reading() as engine:
            return turnover.take_turnover(engine.registry, self.since)


def follow(views: Mapping[int, PartitionAlerts], scatter: ScatterGather, partitions: int) -> dict[int, RolledOut]:
    """What each partition has yet to hear."""
    gone, replaced = [one for view in views.values() for one in view.vanished], set[str]()
    if gone:
        answers = scatter.poll(PollTurnover(turnover.earliest(gone)), _TIMEOUT)
        if len(answers) == partitions:  # or more may have died than it seems
            replaced.update(turnover.replaced(gone, list(answers.values())))
    bumps = {(event, onset // MINUTE): (name, onset) for view in views.values() for event, name, onset in view.bumps}
    news = {}
    for number, view in views.items():
        known = {(event, onset // MINUTE) for event, _, onset in view.bumps}
        unheard: dict[str, dict[str, float]] = defaultdict(dict)
        for key in bumps.keys() - known:
            unheard[key[0]].update([bumps[key]])
        own = [one.entity for one in view.vanished if one.entity in replaced]
        if own or unheard:
            news[number] = RolledOut(own, dict(unheard))
    return news
