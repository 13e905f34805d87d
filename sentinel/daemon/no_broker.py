"""Stands in for the subscriber where samples come by HTTP alone."""

import time

from sentinel.ingest.mqtt.message import Message


class NoBroker:
    """It never has a problem, so an entity's silence always counts."""

    problem: str | None = None
    catching_up = resumed = owes_acknowledgements = is_settled = False
    patience = 0.0

    def poll(self, timeout: float, acknowledge: bool) -> list[Message]:
        time.sleep(timeout)
        return []

    def confirm(self, stamps: object) -> None:
        pass

    def configure(self, ingest: object) -> None:
        pass

    def close(self, acknowledge: bool) -> None:
        pass
