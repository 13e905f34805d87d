"""One stream connection to one node, on rstream's low-level client. When it is lost, all that waits on it is told."""

import asyncio
import itertools
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

from rstream import exceptions, schema
from rstream.client import Client
from rstream.constants import Key, OffsetType, SlasMechanism
from rstream.encoding import encode_frame, encode_publish

from sentinel.cluster.rabbitmq.errors import LeaderlessError, MissingError, UnavailableError, explain_failure
from sentinel.cluster.rabbitmq.frames import Chunk, FrameSocket
from sentinel.cluster.settings import ClusterSettings, Node

F = TypeVar("F", bound=schema.Frame)

_HEARTBEAT = 3  # seconds: the broker takes a frozen worker's partitions after three of these
_SILENCE = 2.5 * _HEARTBEAT
_PATIENCE = 10.0
_FRAME_BYTES = 1 << 20  # RabbitMQ's default, which `records.FRAGMENT_BYTES` stays under
_NUMBERS = 256  # of subscriptions, and of publishers, on one connection
# What is asked for ahead of time. The broker counts chunks, which hold from one message to megabytes.
_WINDOW_BYTES, _FEWEST_CHUNKS, _MOST_CHUNKS = 4 << 20, 4, 1024
_ERRORS: dict[type[Exception], type[UnavailableError]] = {
    exceptions.StreamDoesNotExist: MissingError,
    exceptions.OffsetNotFound: MissingError,
    exceptions.StreamNotAvailable: LeaderlessError,
}

logging.getLogger("rstream").setLevel(logging.ERROR)  # it does not see the chunks, and warns of silence


class Subscription:
    def __init__(self, connection: "StreamConnection", number: int, stream: str) -> None:
        self.connection, self.number, self.stream = connection, number, stream
        self.active = False  # for a single active consumer
        self.chunks: list[Chunk] = []
        self.problem: str | None = None
        self.changed = asyncio.Event()
        self._asked = 0

    async def until(self, condition: Callable[[], object]) -> None:
        while not (self.problem or condition()):
            self.changed.clear()
            await self.changed.wait()
        if self.problem:
            raise UnavailableError(self.problem)

    async def take(self) -> list[Chunk]:
        """All that has come, and at least one chunk."""
        self._ask_for(_FEWEST_CHUNKS)
        await self.until(lambda: self.chunks)
        chunks, self.chunks = self.chunks, []
        self._asked -= len(chunks)
        size = sum(len(chunk.data) for chunk in chunks)
        self._ask_for(min(_WINDOW_BYTES * len(chunks) // (size + 1), _MOST_CHUNKS))
        return chunks

    def fail(self, problem: str) -> None:
        self.problem = self.problem or problem
        self.changed.set()

    def _ask_for(self, window: int) -> None:
        if self._asked <= window // 2 and not self.problem:
            self.connection.write(schema.Credit(self.number, window - self._asked))
            self._asked = window


class _Publisher:
    def __init__(self, number: int, declared: "asyncio.Task[None]") -> None:
        self.number, self.declared = number, declared
        self.unconfirmed: dict[int, asyncio.Future[str | None]] = {}  # each ends in a problem, or None

    def resolve(self, message_id: int, problem: str | None) -> None:
        if (waiter := self.unconfirmed.pop(message_id, None)) and not waiter.done():
            waiter.set_result(problem)


class StreamConnection(Client):
    def __init__(self, settings: ClusterSettings, node: Node) -> None:
        super().__init__(
            node.host,
            node.stream_port,
            frame_max=_FRAME_BYTES,
            heartbeat=_HEARTBEAT,
            connection_name=settings.name,
            connection_closed_handler=lambda _: None,
            sasl_configuration_mechanism=SlasMechanism("EXTERNAL" if settings.logs_in_by_certificate else "PLAIN"),
        )
        self.problem: str | None = None
        self.went_silent = False
        self._settings = settings
        tls = settings.tls_context() if settings.uses_tls else None
        self._socket = FrameSocket(node.host, node.stream_port, tls, self._on_chunk, self.abandon)
        self._subscriptions: dict[int, Subscription] = {}
        self._publishers: dict[str, _Publisher] = {}
        self._free_subscriptions, self._free_publishers = deque(range(_NUMBERS)), deque(range(_NUMBERS))
        self._message_ids = itertools.count(1)
        self._background: set[asyncio.Task[None]] = set()

    async def connect(self) -> Self:
        self._conn = self._socket
        self.add_handler(schema.ConsumerUpdateResponse, self._on_turn)
        self.add_handler(schema.MetadataUpdate, self._on_stream_gone)
        self.add_handler(schema.PublishConfirm, self._on_confirm)
        self.add_handler(schema.PublishError, self._on_refusal)
        try:
            await self._socket.open()
            self.start_task("listener", self._listener())
            self.start_task("watchdog", self._watch())
            await self.authenticate(self._settings.virtual_host, *self._settings.credentials)
        except BaseException as error:
            self.abandon("it could not be opened")
            if isinstance(error, OSError):
                problem = explain_failure(self.host, self.port, error)
                raise UnavailableError(f"{problem} (the port of its stream plugin; see cluster.stream_ports)") from None
            raise
        return self

    def abandon(self, cause: str) -> None:
        if self.problem:
            return
        self.problem, self._is_not_closed = f"lost RabbitMQ at {self.host}:{self.port}: {cause}", False
        self._socket.abort()
        for task in self._tasks.values():
            task.cancel()
        for (key, _), waiter in list(self._waiters.items()):
            if not waiter.done():
                waiter.set_exception(UnavailableError(self.problem))
                if key is Key.Tune:  # after a refused login, nobody awaits it
                    waiter.exception()
        for subscription in self._subscriptions.values():
            subscription.fail(self.problem)
        for stream in list(self._publishers):
            self.stop_publishing(stream, self.problem)

    async def sync_request(self, frame: schema.Frame, resp_schema: type[F], raise_exception: bool = True) -> F:
        if self.problem:
            raise UnavailableError(self.problem)
        what = f"RabbitMQ at {self.host}:{self.port}, asked to {frame.key.name} {getattr(frame, 'stream', '')}".strip()
        try:
            return await super().sync_request(frame, resp_schema, raise_exception)
        except TimeoutError:
            raise UnavailableError(f"{what}, did not answer") from None
        except exceptions.ServerError as error:
            raise _ERRORS.get(type(error), UnavailableError)(f"{what}, said {type(error).__name__}") from None
        finally:
            # Python 3.11's `wait_for`, which rstream uses, drops a cancellation that comes together with the answer.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError

    def write(self, frame: schema.Frame) -> None:
        self._socket.write(encode_frame(frame))

    def has_room(self) -> bool:
        return bool(self._free_subscriptions and self._free_publishers)

    def publishes_to(self, stream: str) -> bool:
        return stream in self._publishers

    async def follow(self, stream: str, offset: int | None, properties: dict[str, str]) -> Subscription:
        """Nothing is delivered before the first `take`. End it with `leave`."""
        subscription = Subscription(self, self._free_subscriptions.popleft(), stream)
        self._subscriptions[subscription.number] = subscription
        start = schema.OffsetSpec.from_params(OffsetType.NEXT if offset is None else OffsetType.OFFSET, offset)
        try:
            await self.subscribe(stream, subscription.number, start, 0, properties)
        except BaseException:
            self.leave(subscription)
            raise
        return subscription

    def leave(self, subscription: Subscription) -> None:
        del self._subscriptions[subscription.number]
        frame = schema.Unsubscribe(self._corr_id_seq.next(), subscription.number)
        self._spawn(self._release(frame, schema.UnsubscribeResponse, self._free_subscriptions, subscription.number))

    async def append(self, stream: str, messages: Sequence[bytes]) -> None:
        """Returns once a majority of the replicas has them all. If it raises, any first few may have been written."""
        publisher = self._publishers.get(stream) or self._start_publishing(stream)
        try:
            await asyncio.shield(publisher.declared)
            if self._publishers.get(stream) is not publisher:
                raise UnavailableError(self.problem or f"{stream} has moved")
            waiters = [self._send(publisher, message) for message in messages]
            async with asyncio.timeout(_PATIENCE):
                for waiter in waiters:
                    if problem := await waiter:
                        raise UnavailableError(problem)
        except (UnavailableError, TimeoutError) as error:
            problem = str(error) or f"RabbitMQ did not confirm a write to {stream}"
            if self._publishers.get(stream) is publisher:
                self.stop_publishing(stream, problem)
            raise UnavailableError(problem) from None

    def stop_publishing(self, stream: str, problem: str) -> None:
        if publisher := self._publishers.pop(stream, None):
            for message_id in list(publisher.unconfirmed):
                publisher.resolve(message_id, problem)
            frame = schema.DeletePublisher(self._corr_id_seq.next(), publisher.number)
            self._spawn(self._release(frame, schema.DeletePublisherResponse, self._free_publishers, publisher.number))

    def _start_publishing(self, stream: str) -> _Publisher:
        number = self._free_publishers.popleft()
        publisher = _Publisher(number, self._spawn(self.declare_publisher(stream, None, number)))
        self._publishers[stream] = publisher
        return publisher

    def _send(self, publisher: _Publisher, message: bytes) -> "asyncio.Future[str | None]":
        message_id = next(self._message_ids)
        waiter = publisher.unconfirmed[message_id] = asyncio.get_running_loop().create_future()
        frame = schema.Publish(publisher.number, [schema.Message(message_id, None, message)])
        self._socket.write(encode_publish(frame))
        return waiter

    async def _release(self, frame: schema.Frame, answer: type[F], free: deque[int], number: int) -> None:
        try:
            await self.sync_request(frame, answer, raise_exception=False)
            free.append(number)
        except UnavailableError as error:
            self.abandon(str(error))  # or the broker might count on a consumer that has gone

    def _spawn(self, work: Awaitable[None]) -> "asyncio.Task[None]":
        def forget(task: "asyncio.Task[Any]") -> None:
            self._background.discard(task)
            with suppress(asyncio.CancelledError):
                task.exception()

        task = asyncio.ensure_future(work)
        self._background.add(task)
        task.add_done_callback(forget)
        return task

    async def _watch(self) -> None:
        while time.monotonic() - self._socket.heard < _SILENCE:
            await asyncio.sleep(1)
        self.went_silent = True
        self.abandon("it has gone silent")

    def _on_chunk(self, number: int, chunk: Chunk) -> None:
        if subscription := self._subscriptions.get(number):
            if not subscription.chunks:
                subscription.changed.set()
            subscription.chunks.append(chunk)

    def _on_turn(self, turn: schema.ConsumerUpdateResponse) -> None:
        no_offset: Any = None
        start = schema.OffsetSpecification(OffsetType.NEXT, no_offset)
        self.write(schema.ConsumerUpdateServerResponse(turn.correlation_id, 1, start))
        if subscription := self._subscriptions.get(turn.subscription_id):
            subscription.active = bool(turn.active)
            subscription.changed.set()

    def _on_stream_gone(self, update: schema.MetadataUpdate) -> None:
        stream = update.metadata_info.stream
        problem = f"RabbitMQ is moving {stream} to another node"
        self.stop_publishing(stream, problem)
        for subscription in self._subscriptions.values():
            if subscription.stream == stream:
                subscription.fail(problem)

    def _on_confirm(self, confirm: schema.PublishConfirm) -> None:
        for publisher in self._publishers.values():
            if publisher.number == confirm.publisher_id:
                for message_id in confirm.publishing_ids:
                    publisher.resolve(message_id, None)

    def _on_refusal(self, refusal: schema.PublishError) -> None:
        for stream, publisher in self._publishers.items():
            if publisher.number == refusal.publisher_id:
                for error in refusal.errors:
                    publisher.resolve(error.publishing_id, f"RabbitMQ refused a write to {stream}")
