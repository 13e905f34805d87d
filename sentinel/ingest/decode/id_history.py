"""Tells from an id's successive values whether it names devices, which come back, or numbers messages, which rise."""

import msgspec

from sentinel.ingest.decode.cache import BoundedCache

_LONG_RUN = 20  # rises in a row
_LONG_ROUND = 300.0  # seconds; a gateway that polls its devices in order is back at the first by then
_STREAK = 7  # known values in a row, which random ids do not bring by chance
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
    streak: int = 0  # of values that were known
    has_gaps: bool = False  # it has risen by more than one
    peak: Order = (0, "")  # what they fell from
    end_of_round: Order = (0, "")  # a peak that was reached twice


class IdHistories:
    """Kept in memory only: the journal holds samples under their final names, and the evidence soon comes again."""

    def __init__(self) -> None:
        self._cache = BoundedCache(_CACHE_BYTES)
        self.found: set[str] = set()  # the keys that have just turned out to name devices; the caller clears it

    def recall(self, topic: str, key: str, value: str, time: float, presumed: bool) -> bool:
        """The verdict so far, for a message that has been observed already."""
        history: _History | None = self._cache.entries.get((topic, key))
        return history.names_devices if history else presumed

    def recall_before(self, topic: str, key: str, value: str, time: float, presumed: bool) -> bool:
        """The verdict as it was before the keys in `found` were."""
        return key not in self.found and self.recall(topic, key, value, time, presumed)

    def observe(self, topic: str, key: str, value: str, time: float, presumed: bool) -> bool:
        """Whether the key names devices. `presumed` is what the words in the topic and the message suggest."""
        value = value[-64:]
        history: _History | None = self._cache.entries.get((topic, key))
        order = len(value), value
        if history is None:
            self._cache.put((topic, key), _History(presumed, order, {value}, time), len(topic + key) + 4 * _VALUE_BYTES)
            return presumed
        if history.last == order:
            return history.names_devices
        history.streak = history.streak + 1 if value in history.seen else 0
        if order > history.last:
            _rise(history, order, time, presumed)
        else:
            if not history.names_devices and _shows_devices(history, presumed):
                history.names_devices = True
                self.found.add(key)
            history.end_of_round = history.peak if history.last == history.peak else history.end_of_round
            history.peak, history.rises, history.since = history.last, 0, time
            history.restarts += history.streak > 0
        history.last = order
        is_in_doubt = not history.names_devices and history.rises < _LONG_RUN
        if is_in_doubt and not history.streak and len(history.seen) < _MOST_SEEN:
            history.seen.add(value)
            self._cache.put((topic, key), history, _VALUE_BYTES)
        return history.names_devices


def _rise(history: _History, order: Order, time: float, presumed: bool) -> None:
    history.rises += 1
    history.has_gaps = history.has_gaps or not _is_next(history.last[1], order[1])
    is_no_round = time - history.since >= _LONG_ROUND and order > history.end_of_round
    if history.rises >= _LONG_RUN and (is_no_round or not presumed):
        history.names_devices, history.restarts = False, 0


def _shows_devices(history: _History, presumed: bool) -> bool:
    """Of a fall. After a long run it is a sender's restart or a repeated message, unless the runs end alike."""
    if history.rises >= _LONG_RUN:
        return presumed and history.last == history.peak
    come_back = history.streak >= min(len(history.seen) - 1, _STREAK) and history.streak > 0
    return presumed or (come_back and (history.has_gaps or history.restarts >= _RESTARTS))


def _is_next(last: str, value: str) -> bool:
    return last.isdecimal() and value == str(int(last) + 1)
