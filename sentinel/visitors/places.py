"""What a site's visitors show of its paths, whatever they are named: which are forms, and which pages are only read."""

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows

_PLACES = 256
_KEY, _LEAD, _VISITORS, _THOSE_WHO_DID = range(4)
_MEMORY = 4096  # visitors of a place
_FEWEST_REDIRECTED, _FEWEST_READERS = 3, 30
_READERS_A_WORKER = 100
_FOUND, _SEE_OTHER = 302, 303

FIELDS = [
    ("forms", "u4", (_PLACES, 4)),  # by path: those who wrote to it, and those whom it redirected
    ("sections", "u4", (_PLACES, 4)),  # by kind of item: those who loaded one, and those who worked on it
]


@kernel
def note_first_write(site: Record, request: Record) -> None:
    _count(site.forms, request.path, 1, request.status in (_FOUND, _SEE_OTHER))


@kernel
def is_form(site: Record, path: int) -> bool:
    """A form sends on those whom it accepts. What a tab sends by itself is not redirected."""
    visitors, redirected = _counts(site.forms, path)
    return bool(redirected >= _FEWEST_REDIRECTED and 2 * redirected > visitors)


@kernel
def note_reader(site: Record, section: int) -> None:
    _count(site.sections, section, 1, False)


@kernel
def note_worker(site: Record, section: int) -> None:
    _count(site.sections, section, 0, True)


@kernel
def is_only_read(site: Record, section: int) -> bool:
    """As a shop's products are. One worker never counts: it may be the one judged."""
    readers, workers = _counts(site.sections, section)
    return bool(readers >= max(_FEWEST_READERS, _READERS_A_WORKER * (workers - 1)))


@kernel
def _counts(table: Rows, key: int) -> tuple[int, int]:
    place = table[key % _PLACES]
    is_its_own = place[_KEY] == key
    return int(place[_VISITORS]) * is_its_own, int(place[_THOSE_WHO_DID]) * is_its_own


@kernel
def _count(table: Rows, key: int, visitors: int, did: bool) -> None:
    """Of keys that share a place, the most frequent keeps it: the others wear its lead down."""
    place = table[key % _PLACES]
    if place[_KEY] != key and place[_LEAD] > 0:
        place[_LEAD] -= 1
        return
    if place[_KEY] != key:
        place[_KEY], place[_VISITORS], place[_THOSE_WHO_DID] = key, 0, 0
    place[_LEAD] = min(place[_LEAD] + 1, _MEMORY)
    place[_VISITORS] += visitors
    place[_THOSE_WHO_DID] += did
    if place[_VISITORS] >= _MEMORY:
        place[_VISITORS] //= 2
        place[_THOSE_WHO_DID] //= 2
