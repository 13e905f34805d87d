"""How a running daemon is doing, as its readiness check and its metrics tell."""

from collections import Counter
from dataclasses import dataclass

import httpx

from sentinel.common.errors import UserError
from sentinel.serve.settings import HttpSettings

_PATIENCE = 30  # seconds
_TOTALS = ("series", "messages_total", "points_total")
# Each of these metrics is 0 while its trouble lasts.
_TROUBLES = {
    "state_healthy": "what is learned cannot be written to disk",
    "notification_healthy": "notifications cannot be delivered",
    "config_reload_successful": "the latest reload failed, so the old settings are in force",
}
_WANTED = tuple(f"sentinel_{name}{end}" for name in (*_TOTALS, *_TROUBLES, "rejected_total") for end in " {")


@dataclass(frozen=True)
class Status:
    troubles: list[str]
    series: int
    messages: int
    points: int
    rejected: dict[str, int]  # by reason, the most frequent first


def read_status(settings: HttpSettings) -> Status:
    """It uses no proxy and follows no redirect, so the token goes nowhere else."""
    host, port = settings.address
    address = httpx.URL(scheme="http", host=host, port=port)
    auth = ("", settings.token.reveal()) if settings.token else None
    try:
        with httpx.Client(base_url=address, auth=auth, timeout=_PATIENCE, trust_env=False) as client:
            readiness, scrape = client.get("/readyz"), client.get("/metrics").raise_for_status()
    except httpx.HTTPError as error:
        raise UserError(f"cannot read the health of Sentinel at {settings.listen}: {error}") from None
    totals, rejected, troubles = Counter[str](), Counter[str](), []
    if not readiness.is_success:
        troubles.append(readiness.text.strip())
    for line in scrape.text.split("\n"):
        if line.startswith(_WANTED):
            sample, _, value = line.removeprefix("sentinel_").rpartition(" ")
            name, _, labels = sample.partition("{")
            totals[name] += int(float(value))
            if name == "rejected_total":
                rejected[labels.partition('reason="')[2].partition('"')[0]] += int(float(value))
            elif name in _TROUBLES and not float(value):
                troubles.append(_TROUBLES[name])
    series, messages, points = (totals[name] for name in _TOTALS)
    return Status(list(dict.fromkeys(troubles)), series, messages, points, dict((+rejected).most_common()))
