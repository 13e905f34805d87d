"""What a query is. A daemon asks its one state; a cluster asks every partition, and merges their views."""

from contextlib import AbstractContextManager
from http import HTTPStatus
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeVar

import msgspec
from msgspec import Meta

from sentinel.engine.commands import Command
from sentinel.engine.engine import Engine
from sentinel.supervised.taught import Taught
from sentinel.visitors.commands import ForgetVisitor, MarkKnown
from sentinel.visitors.tracker import Tracker

S = TypeVar("S")
V = TypeVar("V")

Pattern = Annotated[str, Meta(max_length=4096)]
Limit = Annotated[int, Meta(ge=1, le=10_000)]
Time = Annotated[float, Meta(ge=-1e11, le=1e11)]  # epoch seconds
LabelFilter = Annotated[str, Meta(max_length=4096, pattern=r"^[^=,]+=[^,]*(,[^=,]+=[^,]*)*\Z")]  # team=web,env=prod


def labels_in(text: str | None) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in text.split(",")) if text else {}


class StateAccess(Protocol):
    """Each `with` holds ingest still: copy what is needed, and let go. They do not nest."""

    def reading(self) -> AbstractContextManager[Engine]: ...

    def visitors(self) -> AbstractContextManager[Tracker]: ...

    def taught(self) -> AbstractContextManager[Taught]: ...

    def submit(self, command: Command | MarkKnown | ForgetVisitor) -> None:
        """Returns once the command has been applied, and is durable."""


class QueryError(Exception):
    def __init__(self, message: str, status: int = HTTPStatus.NOT_FOUND) -> None:
        """A partition that finds nothing is left out of the merge. Any other status fails the whole query."""
        super().__init__(message)
        self.status = status


class Query(msgspec.Struct, Generic[S, V], forbid_unknown_fields=True):
    """Its fields are the request's. Between workers it goes by its class's name, and its view by `answer`'s type."""

    writes: ClassVar[bool] = False  # then a partition answers only once, however often it is asked
    by_name: ClassVar[dict[str, type["Query[Any, Any]"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Query.by_name[cls.__name__] = cls

    def answer(self, source: S, /) -> V:
        raise NotImplementedError

    def merge(self, views: list[V]) -> V:
        """One or more, in the order of the partitions."""
        raise NotImplementedError

    def is_complete(self, view: V) -> bool:
        """Whether this view is the whole answer, so that no other partition is waited for."""
        return False


class Lookup(Query[StateAccess, V]):
    """A query about one subject, which one partition knows."""

    def merge(self, views: list[V]) -> V:
        return views[0]

    def is_complete(self, view: V) -> bool:
        return True
