"""Whether a visitor's writes are one attempt made again and again, as a password guesser's are.

A refusal may have the status 200, but it is the same each time, and a log has its size. A person's work gets answers
of many sizes, and a page that sends the same by itself does so on a timer, or seldom.
"""

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.requests import Mark
from sentinel.common.units import MINUTE

FASTEST_TIMER = 9  # seconds, at which a page saves by itself
_ANSWERS = 3  # a wrong name, a wrong password, and a token for the next try
_NAME_BYTES = 16  # by which answers differ that repeat what was tried
_MEMORY = 16  # writes
_MOST_BY_CHANCE = 0.4

FIELDS = [
    ("last_write", "f8"),
    ("write_pause", "f4"),  # before that one
    ("write_path", "u4"),  # its hash
    ("answers", "f4", _ANSWERS),  # the sizes of those to its latest writes
    ("retries", "f4"),  # as a moving share of its writes
]


@kernel
def note_write(activity: Record, request: Record, was_written: bool, time: float) -> None:
    """It follows the newest path that is written to, since the pauses between two timers are uneven."""
    if request.marks & Mark.CONTENT.value and not request.marks & Mark.LOGIN.value:
        return
    if was_written and request.path != activity.write_path:
        return
    pause, size = time - activity.last_write, float(request.bytes)
    is_timed = pause >= FASTEST_TIMER and is_in_step(pause, activity.write_pause)
    is_known, newer = False, size
    for index in range(_ANSWERS):
        older = activity.answers[index]
        is_known |= abs(size - older) <= _NAME_BYTES + size / 20
        activity.answers[index], newer = newer, older
    activity.retries += (int(is_known and not is_timed and pause < MINUTE) - activity.retries) / _MEMORY
    activity.last_write, activity.write_pause, activity.write_path = time, pause, request.path


@kernel
def is_retrying(activity: Record) -> bool:
    return bool(activity.retries > _MOST_BY_CHANCE)


@kernel
def has_repeated(activity: Record) -> bool:
    """A few times, as a person does who has a little work to save."""
    return bool(activity.retries > _MOST_BY_CHANCE / 2)


@kernel
def is_in_step(pause: float, before: float) -> bool:
    return bool(5 * abs(pause - before) <= before)
