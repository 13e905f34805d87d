"""What users call an event, such as a deploy or a reboot. In the code an `Event` is a change of an alert."""

import hashlib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec
from msgspec import Meta

from sentinel.common.errors import UserError
from sentinel.common.text import printable
from sentinel.common.units import DAY, HOUR

KEPT_SECONDS = 90 * DAY
MOST_KEPT = 20_000
LONGEST = 6 * HOUR  # of a rolling deploy

Match = Annotated[str, Meta(min_length=1, max_length=256)]
Word = Annotated[str, Meta(pattern=r"^[\w-]{1,32}\Z")]
Text = Annotated[str, Meta(max_length=200)]
Selector = Annotated[dict[Match, Match], Meta(max_length=8)]
Length = Annotated[float, Meta(ge=0, le=LONGEST)]


class Annotation(msgspec.Struct, frozen=True):
    """It is about the entities whose name fits the shell-style pattern `match`, and which have all the `labels`."""

    time: float
    match: Match = "*"
    kind: Word = "deploy"
    text: Text = ""
    labels: Selector = {}
    seconds: Length = 0.0  # for which it goes on

    @property
    def end(self) -> float:
        return self.time + self.seconds

    @property
    def id(self) -> str:
        """The same wherever and however often it is recorded."""
        said = float(self.time), self.match, self.kind, self.text, sorted(self.labels.items()), float(self.seconds)
        return hashlib.blake2b(msgspec.msgpack.encode(said), digest_size=8).hexdigest()

    @property
    def title(self) -> str:
        return f"{self.kind} {printable(self.text)}" if self.text else self.kind

    @property
    def scope(self) -> str:
        return " ".join([self.match, *map("=".join, self.labels.items())])

    def names(self, entity: str) -> bool:
        return entity == self.match or fnmatchcase(entity, self.match)

    def is_about(self, entity: str, labels: Mapping[str, str]) -> bool:
        return self.labels.items() <= labels.items() and self.names(entity)


class Annotate(msgspec.Struct, array_like=True, tag="annotate"):
    """Record an event. Doing so again changes nothing."""

    annotation: Annotation


def parse_selector(pairs: Iterable[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs:
        key, _, value = map(str.strip, pair.partition("="))
        if not (key and value):
            raise UserError(f"a label is written as KEY=VALUE, not {pair!r:.80}")
        if labels.setdefault(key, value) != value:
            raise UserError(f"no entity has two values of the label {key!r:.80}; record an event for each")
    return labels
