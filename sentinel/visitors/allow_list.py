"""Applies a changed allow-list to the visitors that are remembered. Requests are marked as they are read."""

import numpy as np

from sentinel.common.networks import Networks, packed_address
from sentinel.engine.registry.table import Table
from sentinel.visitors.arrays import SUSPICIOUS
from sentinel.visitors.evidence import Evidence
from sentinel.visitors.settings import VisitorSettings


def allowed_rows(settings: VisitorSettings, visitors: Table, evidence: Evidence) -> list[int]:
    """The suspicious visitors that are seen to be on an allow-list. Others show it with their next request."""
    networks, parts = Networks(settings.allow_networks), [part.lower() for part in settings.allow_agents]

    def is_allowed(row: int) -> bool:
        address, trail = packed_address(visitors.name(row)), evidence.trails.get(row)
        matches = [any(part in agent.lower() for part in parts) for agent in (trail.agents if trail else ())]
        return bool((address and address in networks) or (matches and all(matches)))

    peaks = visitors.arrays["statuses"]["peak"][: len(visitors.names)]
    return list(filter(is_allowed, np.flatnonzero(peaks >= SUSPICIOUS).tolist()))
