"""Settings of the HTTP server."""

from typing import Annotated

from msgspec import Meta

from sentinel.common.address import split_address
from sentinel.common.secret import Secret
from sentinel.common.settings_section import Section


class HttpSettings(Section, frozen=True):
    listen: str = "127.0.0.1:9464"
    token: Secret | None = None  # asked of all but /metrics and the health checks
    token_file: Annotated[str, Meta(min_length=1)] | None = None
    allowed_hosts: tuple[str, ...] = ()  # further names under which Sentinel is reached, as shell-style patterns
    # What one scrape holds at most. Alerting entities and blamed series come on top.
    entity_budget: Annotated[int, Meta(ge=0)] = 50_000
    series_budget: Annotated[int, Meta(ge=0)] = 2_000

    def __post_init__(self) -> None:
        _ = self.address

    @property
    def address(self) -> tuple[str, int]:
        return split_address(self.listen, "listen")
