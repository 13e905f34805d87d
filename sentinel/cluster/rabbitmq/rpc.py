"""Carries queries between workers through the broker, so that none needs another's address. Nothing is stored."""

import logging
import queue
import secrets
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import msgspec
from pika.adapters.thread_safe_connection import Channel

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.rabbitmq import amqp
from sentinel.cluster.rabbitmq.errors import UnavailableError

log = logging.getLogger(__name__)

_EVERYONE = "all"
_RETRY = 0.5  # seconds
_REMEMBERED = 1000  # requests


class RpcRequest(msgspec.Struct, tag="question"):
    query: str  # the name of its class
    body: bytes
    writes: bool
    wanted: list[int] = []  # the partitions that have not answered; for a request to the inlets, those
    id: str = ""
    asker: str = ""


class RpcReply(msgspec.Struct, tag="answer"):
    covers: list[int]  # of those wanted
    status: int
    body: bytes  # the view, or the words of an error
    id: str = ""


_decode = msgspec.msgpack.Decoder(RpcRequest | RpcReply).decode


class RpcChannel(threading.Thread):
    def __init__(self, context: WorkerContext, answer: Callable[[RpcRequest], Iterator[RpcReply]]) -> None:
        super().__init__(name="rpc", daemon=True)
        self._context, self._answer = context, answer
        self._name = f"{context.settings.cluster.name}.worker-{secrets.token_hex(8)}"
        self._channel: Channel | None = None
        self._waiting: dict[str, queue.SimpleQueue[RpcReply]] = {}
        self._taken: OrderedDict[str, set[int]] = OrderedDict()  # what has been answered, by request
        self._answering = ThreadPoolExecutor(4, "answer")
        self._busy: set[str] = set()
        self._stopping = threading.Event()

    @property
    def connected(self) -> bool:
        return self._channel is not None

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._listen()
            except (UnavailableError, amqp.RefusedError, ValueError, *amqp.FAILURES) as error:
                self._context.error_log.note(error)
            self._stopping.wait(_RETRY)

    def stop(self) -> None:
        self._stopping.set()

    @contextmanager
    def asking(self, request: RpcRequest) -> Iterator[queue.SimpleQueue[RpcReply]]:
        """Gives the answers to each `send` of the request."""
        request.id, request.asker = secrets.token_hex(8), self._name
        answers = self._waiting[request.id] = queue.SimpleQueue()
        try:
            yield answers
        finally:
            del self._waiting[request.id]

    def send(self, message: RpcRequest | RpcReply, to: str = _EVERYONE) -> None:
        """It may get lost. The asker asks again."""
        if channel := self._channel:
            with suppress(*amqp.FAILURES):
                channel.basic_publish(
                    self._context.names.requests, to, zlib.compress(msgspec.msgpack.encode(message), 1)
                )

    def _listen(self) -> None:
        connection = amqp.connect(self._context.settings.cluster)
        try:
            # A new name each time: the queue on a dead node may linger. Its limit is for a worker that is frozen.
            channel, inbox = connection.channel(), f"{self._name}.{secrets.token_hex(4)}"
            channel.queue_declare(inbox, exclusive=True, arguments={"x-message-ttl": 5000})
            for key in (_EVERYONE, self._name):
                channel.queue_bind(inbox, self._context.names.requests, key)
            channel.basic_consume(inbox, lambda _, __, ___, body: self._receive(body), auto_ack=True)
            self._channel = channel
            while channel.is_open and not self._stopping.wait(_RETRY):
                pass
        finally:
            self._channel = None
            connection.abort()

    def _receive(self, body: bytes) -> None:
        try:
            message: RpcRequest | RpcReply = _decode(zlib.decompress(body))
        except (zlib.error, msgspec.DecodeError):
            log.warning(
                "passed over a message on %s that no worker of this version wrote", self._context.names.requests
            )
            return
        if isinstance(message, RpcReply):
            if answers := self._waiting.get(message.id):
                answers.put(message)
        elif message.asker != self._name and message.id not in self._busy:
            self._busy.add(message.id)
            self._answering.submit(self._reply, message, self._taken.setdefault(message.id, set()))
            if len(self._taken) > _REMEMBERED:
                self._taken.popitem(last=False)

    def _reply(self, request: RpcRequest, answered: set[int]) -> None:
        """A request is asked again while a partition is slow, and a command must still run only once."""
        try:
            if request.writes:
                request.wanted = [number for number in request.wanted if number not in answered]
            for answer in self._answer(request):
                answered.update(answer.covers)
                answer.id = request.id
                self.send(answer, request.asker)
        except Exception:
            log.exception("cannot answer another worker's request for %.200r", request.query)
        finally:
            self._busy.discard(request.id)
