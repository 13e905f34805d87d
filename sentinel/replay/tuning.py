"""Holds the alerts of several epsilons against known incidents, and recommends one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sentinel.common.errors import UserError
from sentinel.common.units import MINUTE
from sentinel.engine.alerts.alert import moment
from sentinel.ingest.tables.similar_names import loosely
from sentinel.ingest.tables.source import short_name
from sentinel.replay.incidents import Incident
from sentinel.replay.run import Result

EPSILONS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)
# People note times roughly, so an alert this near to an incident belongs to it.
_SLACK, _SLACK_STEPS = 5 * MINUTE, 2
_MOST_FIRING = 0.05  # beyond this share of healthy time, alerts catch incidents by being on anyway


@dataclass(frozen=True)
class Evaluation:
    epsilon: float
    caught: list[Incident]
    missed: list[Incident]
    alerts: int
    false_alerts: int
    firing_when_healthy: float  # a share of the entities' time

    @property
    def f1(self) -> float:
        """A second alert for one incident counts against it, as a false one does."""
        if not self.caught:
            return 0.0
        recall = len(self.caught) / (len(self.caught) + len(self.missed))
        precision = min(len(self.caught), self.alerts - self.false_alerts) / self.alerts
        return 2 * precision * recall / (precision + recall)


def covered(incidents: list[Incident], results: list[Result]) -> list[Incident]:
    """The incidents that the histories could show, under the names of their entities."""
    known = {entity for result in results for entity in result.entities}
    spelled = {loosely(entity): entity for entity in known} | {entity: entity for entity in known}
    found = []
    for incident in incidents:
        if (name := incident.entity) is not None:
            spellings = (name, loosely(name), loosely(short_name(Path(name))))
            incident = incident._replace(entity=next((spelled[one] for one in spellings if one in spelled), name))
        if any(_could_show(result, incident) for result in results):
            found.append(incident)
    if not found:
        example = next(result for result in results if result.entities)
        raise UserError(
            f"none of the incidents lies in the data, which has {min(example.entities)!r} from "
            f"{moment(example.start)} to {moment(example.end)}; check their entities and their time zone"
        )
    return found


def _could_show(result: Result, incident: Incident) -> bool:
    has_entity = incident.entity is None or incident.entity in result.entities
    return has_entity and incident.start <= result.end and incident.end >= result.start


def evaluate(epsilon: float, incidents: list[Incident], results: list[Result]) -> Evaluation:
    starts, ends = np.array([incident[:2] for incident in incidents]).T
    owners = np.array([incident.entity or "" for incident in incidents], object)
    caught = np.zeros(len(incidents), bool)
    alerts = false_alerts = 0
    healthy_firing = 0.0
    for result in results:
        slack = max(_SLACK, _SLACK_STEPS * result.step)
        for alert in result.alerts.get(epsilon, {}).values():
            if alert.kind in ("fleet", "silence"):  # the first's members are counted, and no epsilon moves the second
                continue
            end = result.end if alert.end is None else alert.end
            overlaps = np.minimum(ends + slack, end) - np.maximum(starts - slack, alert.start)
            hits = (overlaps >= 0) & ((owners == "") | (owners == alert.entity))
            caught |= hits
            alerts, false_alerts = alerts + 1, false_alerts + (not hits.any())
            healthy_firing += max(0.0, end - alert.start - overlaps[hits].sum())
    watched = sum(len(result.entities) * (result.end - result.start) for result in results if result.entities)
    return Evaluation(
        epsilon,
        [incident for incident, hit in zip(incidents, caught, strict=True) if hit],
        [incident for incident, hit in zip(incidents, caught, strict=True) if not hit],
        alerts,
        false_alerts,
        healthy_firing / max(watched, 1),
    )


def recommend(evaluations: list[Evaluation], current: float) -> Evaluation | None:
    """The best F1. Among equals the current epsilon, or else the middle one, which has room on both sides."""
    useful = [one for one in evaluations if one.caught]
    useful = [one for one in useful if one.firing_when_healthy <= _MOST_FIRING] or useful
    if not useful:
        return None
    top = max(one.f1 for one in useful)
    best = [one for one in useful if one.f1 == top]
    return next((one for one in best if one.epsilon == current), best[len(best) // 2])
