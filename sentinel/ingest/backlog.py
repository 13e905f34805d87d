"""Tells the messages that waited in the broker from those that come live."""

from sentinel.ingest.link import Link

_SMALLEST_WINDOW = 10  # unacknowledged messages that any broker allows


class Backlog:
    """MQTT does not mark the end of a queue, so it is found in rounds: acknowledge, ping, and await the answer.

    While a queue lasts, the broker fills its window of unacknowledged messages in every round. The first round
    that brings fewer has emptied it.
    """

    def __init__(self, link: Link) -> None:
        self._link, self._window = link, _SMALLEST_WINDOW
        link.ping()

    def is_over(self) -> bool:
        """Ask once the messages so far may be acknowledged."""
        link = self._link
        if link.unanswered_pings:
            return False
        count = len(link.packets.acknowledgements)
        if count < self._window:
            return True
        self._window = count
        link.acknowledge()
        link.ping()
        return False
