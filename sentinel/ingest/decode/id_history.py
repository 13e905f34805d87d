"""Tells from an id's successive values whether it names devices, which come back, or numbers messages, which rise."""

import msgspec

from sentinel.ingest.decode.cache import BoundedCache

_LONG_RUN = 20  # rises in a row
_LONG_ROUND = 300.0  # seconds; a gateway that polls its devices in order is back at the first by then
_RESTARTS = 2  # in quick succession, that a count of messages is allowed
_MOST_SEEN = 1000
_CACHE_BYTES = 16 << 20
_VALUE_BYTES = 150

Order = tuple[int, str]  # of a value: by length first, so that 10 follows 9


class _History(msgspec.Struct, gc=False):
    names_devices: bool
    last: Order
    seen: set[str]
    since: float  # when the values last fell
    rises: int = 0  # since then
    restarts: int = 0  # returns to an earlier value since the last long run
    has_gaps: bool = False  # it has risen by more than one
    peak: Order = (0, "")  # what they fell from
    end_of_round: Order = (0, "")  # a peak that was reached twice


class IdHistories:
    """Kept in memory only: the journal holds samples under their final names, and the evidence soon comes again."""

    def __init__(self) -> None:
        self._cache = BoundedCache(_CACHE_BYTES)

    def recall(self, topic: str, key: str, value: str, time: float, presumed: bool) -> bool:
        """The verdict so far, for a message that has been observed already."""
        history: _History | None = self._cache.entries.get((topic, key))
        return history.names_devices if history else presumed

    def observe(self, topic: str, key: str, value: str, time: float, presumed: bool) -> bool:
        """Whether the key names devices. `presumed` is what the words in the topic and the message suggest."""
        value = value[-64:]
        history: _History | None = self._cache.entries.get((topic, key))
        order = len(value), value
        if history and history.last == order:
            return history.names_devices
        if history is None:
            history = _History(presumed, order, {value}, time)
            self._cache.put((topic, key), history, len(topic) + len(key) + 4 * _VALUE_BYTES)
        elif order > history.last:
            history.rises += 1
            history.has_gaps = history.has_gaps or not _is_next(history.last[1], value)
            is_no_round = time - history.since >= _LONG_ROUND and order > history.end_of_round
            if history.rises >= _LONG_RUN and (is_no_round or not presumed):
                history.names_devices, history.restarts = False, 0
        else:
            if history.rises < _LONG_RUN:  # after a long run, it is a sender's restart or a repeated message
                history.restarts += value in history.seen
                history.names_devices |= presumed or history.restarts > (0 if history.has_gaps else _RESTARTS)
            elif presumed and history.last == history.peak:
                history.names_devices, history.end_of_round = True, history.peak
            history.peak, history.rises, history.since = history.last, 0, time
        history.last = order
        is_in_doubt = not history.names_devices and history.rises < _LONG_RUN
        if is_in_doubt and value not in history.seen and len(history.seen) < _MOST_SEEN:
            history.seen.add(value)
            self._cache.put((topic, key), history, _VALUE_BYTES)
        return history.names_devices


def _is_next(last: str, value: str) -> bool:
    return last.isdecimal() and value == str(int(last) + 1)
