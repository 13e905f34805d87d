"""Asks a query of every partition, wherever it is, and answers other workers' for the partitions that are here."""

import logging
import queue
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from typing import Any, get_type_hints

import msgspec

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.keyring import Keys
from sentinel.cluster.partitions.partition import Partition
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.rpc import RpcChannel, RpcReply, RpcRequest
from sentinel.cluster.routing.inlet import Inlet
from sentinel.ingest.decode.dispatch import Dispatcher
from sentinel.queries.inputs import ListInputs
from sentinel.queries.query import Query, QueryError, V

log = logging.getLogger(__name__)

_TIMEOUT = 6.0  # seconds for all partitions to answer; longer than one waits for a command
_ASK_AGAIN = 0.5
_SHOWN = 10  # partitions, in an error
_KEYS = "keys"  # in place of a query, so that no HTTP request can ask for them
_ASKS_FOR_KEYS = 3  # while all computing waits


class ScatterGather:
    def __init__(
        self,
        context: WorkerContext,
        inlets: list[Inlet],
        partitions: list[Partition],
        dispatcher: Dispatcher,
        problem: Callable[[], str | None],
    ) -> None:
        """`problem` says why this worker is not ready."""
        self._inlets, self._partitions, self._dispatcher, self._problem = inlets, partitions, dispatcher, problem
        self._keyring = context.keyring
        self.rpc = RpcChannel(context, self._answer_here)

    def ask(self, query: Query[Any, V]) -> V:
        views = {}
        for number, view in self.gather(query, _TIMEOUT):
            if query.is_complete(view):
                return view
            views[number] = view
        return query.merge([views[number] for number in sorted(views)])

    def gather(self, query: Query[Any, V], timeout: float) -> Iterator[tuple[int, V]]:
        """The view of each partition that finds something, as it comes. Raises QueryError if none does."""
        request, found = RpcRequest(type(query).__name__, msgspec.msgpack.encode(query), query.writes), False
        for answer in self._answers(request, timeout):
            if answer.status == HTTPStatus.OK:
                found = True
                yield answer.covers[0], msgspec.msgpack.decode(answer.body, type=view_type(request.query))
            elif answer.status != HTTPStatus.NOT_FOUND:
                raise QueryError(answer.body.decode(), answer.status)
        if not found:
            raise QueryError(answer.body.decode())

    def poll(self, query: Query[Any, V], timeout: float) -> dict[int, V]:
        """The views of the partitions that answer in time."""
        views = {}
        with suppress(QueryError):
            for number, view in self.gather(query, timeout):
                views[number] = view
        return views

    def keys_of_others(self) -> Iterator[Keys]:
        request = RpcRequest(_KEYS, b"", writes=False)
        with self.rpc.asking(request) as answers:
            for _ in range(_ASKS_FOR_KEYS):
                self.rpc.send(request)
                with suppress(queue.Empty):
                    while True:
                        yield msgspec.msgpack.decode(answers.get(timeout=_ASK_AGAIN).body, type=Keys)

    def _answers(self, request: RpcRequest, timeout: float) -> Iterator[RpcReply]:
        """A list without one of the partitions would be wrong, so that is an error."""
        kind, count = ("inlet", len(self._inlets)) if _is_for_inlets(request) else ("partition", len(self._partitions))
        missing, deadline = set(range(count)), time.monotonic() + timeout
        with self.rpc.asking(request) as answers:
            while missing:
                if time.monotonic() > deadline:
                    numbers = ", ".join(map(str, sorted(missing)[:_SHOWN]))
                    problem = self._problem() or f"no worker answers for {kind} {numbers}; try again"
                    raise QueryError(problem, HTTPStatus.SERVICE_UNAVAILABLE)
                request.wanted = sorted(missing)
                if sum(len(covers) for covers, _ in self._here(request)) < len(missing):
                    self.rpc.send(request)
                for answer in self._answer_here(request):
                    answers.put(answer)
                with suppress(queue.Empty):
                    while missing:
                        answer = answers.get(timeout=_ASK_AGAIN)
                        if missing.intersection(answer.covers):
                            missing.difference_update(answer.covers)
                            yield answer

    def _here(self, request: RpcRequest) -> Iterator[tuple[list[int], object]]:
        """What answers in this worker, with the partitions or inlets for which it does."""
        if not _is_for_inlets(request):
            for number, partition in enumerate(self._partitions):
                if number in request.wanted and (ownership := partition.ownership):
                    yield [number], ownership
        elif held := [inlet.number for inlet in self._inlets if inlet.lease.held and inlet.number in request.wanted]:
            yield held, self._dispatcher

    def _answer_here(self, request: RpcRequest) -> Iterator[RpcReply]:
        if request.query == _KEYS:
            yield RpcReply([], HTTPStatus.OK, msgspec.msgpack.encode(self._keyring.keys()))
            return
        query = msgspec.msgpack.decode(request.body, type=Query.by_name[request.query])
        for covers, source in self._here(request):
            yield RpcReply(covers, *_answer(query, source))


@cache
def view_type(query: str) -> Any:
    return get_type_hints(Query.by_name[query].answer, include_extras=True)["return"]


def _is_for_inlets(request: RpcRequest) -> bool:
    return request.query == ListInputs.__name__


def _answer(query: Query[Any, Any], source: object) -> tuple[int, bytes]:
    try:
        return HTTPStatus.OK, msgspec.msgpack.encode(query.answer(source))
    except QueryError as error:
        return error.status, str(error).encode()
    except UnavailableError as error:
        words = f"{error}, so the change may not have been made; it is safe to send it again"
        return HTTPStatus.SERVICE_UNAVAILABLE, words.encode()
    except Exception:  # or the asker would ask again, and repeat what was half done
        log.exception("cannot answer %s", type(query).__name__)
        return HTTPStatus.INTERNAL_SERVER_ERROR, b"a worker failed to answer; see its log"
