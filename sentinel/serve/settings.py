"""Settings of the HTTP server."""

from typing import Annotated

from msgspec import Meta

from sentinel.section import Section


class HttpSettings(Section, frozen=True):
    listen: str = "127.0.0.1:9464"
    # What one scrape holds at most. Alerting entities and blamed series come on top.
    entity_budget: Annotated[int, Meta(ge=0)] = 50_000
    series_budget: Annotated[int, Meta(ge=0)] = 2_000

    def __post_init__(self) -> None:
        _ = self.address

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65_536):
            raise ValueError(f"listen must be HOST:PORT, such as 127.0.0.1:9464, not {self.listen!r}")
        return host.strip("[]"), int(port)
