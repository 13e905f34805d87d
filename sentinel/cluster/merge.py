"""Makes one answer of those that the partitions give to the same API request."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sentinel.engine.alerts.store import HISTORY
from sentinel.serve import api

Json = dict[str, Any]
Query = Mapping[str, str]


def _alerts(answers: list[list[Json]], _: Query) -> list[Json]:
    # Every partition has a copy of each incident.
    alerts = {
        alert["id"]: alert for alert in sorted((a for answer in answers for a in answer), key=lambda a: a["active"])
    }
    active = sorted((a for a in alerts.values() if a["active"]), key=lambda a: (a["kind"] != "fleet", a["start"]))
    closed = sorted((a for a in alerts.values() if not a["active"]), key=lambda a: -a["end"])
    return active + closed[:HISTORY]


def _entities(answers: list[Json], query: Query) -> Json:
    def urgency(entity: Json) -> tuple[bool, float]:
        return not entity["alerts"], 1 if entity["score"] is None else -entity["score"]

    worst = sorted(_all(answers, "entities"), key=urgency)
    return _totals(answers) | {"entities": worst[: _limit(query, api.EntitiesQuery().limit)]}


def _visitors(answers: list[Json], query: Query) -> Json:
    ranked = sorted(_all(answers, "visitors"), key=lambda visitor: -(visitor["score"] or 0))
    sites = sorted(_all(answers, "sites"), key=lambda site: site["site"])
    return {"sites": sites, "visitors": ranked[: _limit(query, api.VisitorsQuery().limit)]}


def _models(answers: list[Json], query: Query) -> Json:
    by_name: dict[str, list[Json]] = {}
    for model in _all(answers, "models"):
        by_name.setdefault(model["model"], []).append(model)
    models, limit, causes = [], _limit(query, api.ModelsQuery().limit), Counter[str]()
    for parts in by_name.values():
        entities = sorted(_all(parts, "entities"), key=lambda entity: not entity["alerting"])
        models.append(parts[0] | {"total": sum(part["total"] for part in parts), "entities": entities[:limit]})
    for cause in _all(answers, "causes"):
        causes[cause["cause"]] += cause["alerts"]
    return {"models": models, "causes": [{"cause": cause, "alerts": count} for cause, count in causes.most_common()]}


def _inputs(answers: list[Json], _: Query) -> Json:
    # A worker remembers the topics of an inlet that it has given up, so the latest word counts.
    topics = {topic["topic"]: topic for topic in sorted(_all(answers, "topics"), key=lambda topic: topic["last_seen"])}
    return _totals(answers) | {
        "rejected": dict(sum((Counter(answer["rejected"]) for answer in answers), Counter())),
        "partial": any(answer["partial"] for answer in answers),
        "topics": sorted(topics.values(), key=lambda topic: (not topic["refusals"], topic["topic"])),
    }


def _maintenance(answers: list[Json], _: Query) -> Json:
    return answers[0] | _totals(answers)


def _all(answers: Iterable[Json], key: str) -> list[Json]:
    return [item for answer in answers for item in answer[key]]


def _totals(answers: list[Json]) -> Json:
    return {key: sum(answer[key] for answer in answers) for key, value in answers[0].items() if type(value) is int}


def _limit(query: Query, default: int) -> int:
    return int(float(query.get("limit", default)))


def lines(answers: list[bytes]) -> bytes:
    return b"".join(dict.fromkeys(line for answer in answers for line in answer.splitlines(keepends=True)))


OF_INLETS = "/api/inputs"
OF_LINES = "/api/block-list"
# Any other request is for the one partition that knows its subject.
OF_JSON: dict[str, Callable[[list[Any], Query], object]] = {
    "/api/alerts": _alerts,
    "/api/entities": _entities,
    "/api/visitors": _visitors,
    "/api/models": _models,
    "/api/maintenance": _maintenance,
    OF_INLETS: _inputs,
}
