"""What a cluster has in the broker. Every step of declaring it can be repeated, and by several workers at once."""

import re
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from pika.adapters.thread_safe_connection import Channel, Connection
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker

from sentinel.cluster.rabbitmq import amqp
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.settings import ClusterSettings
from sentinel.common.errors import UserError
from sentinel.common.requests import TOPIC_PREFIX
from sentinel.ingest.decode.topics import SPARKPLUG_ROOT

_ACCESS_REFUSED, _NOT_FOUND, _DIFFERENT = 403, 404, 406
_SEGMENTS = 128  # of a full stream; retention deletes whole ones
_SMALL_STREAM = {"x-max-length-bytes": 4 << 20, "x-stream-max-segment-size-bytes": 1 << 20}
KEY_FILES, KEY_FILE_BYTES = 4, 16 << 10  # of a stream that holds a key


class Names:
    def __init__(self, settings: ClusterSettings) -> None:
        self._name = name = settings.name
        self.messages, self.metrics, self.visitors = f"{name}.messages", f"{name}.metrics", f"{name}.visitors"
        self.requests, self.positions = f"{name}.requests", f"{name}.positions"
        self.inlet_group, self.partition_group = f"{name}.inlet", f"{name}.partition"
        self.inlets = [f"{self.inlet_group}-{number}" for number in range(settings.inlets)]
        self.partitions = [f"{self.partition_group}-{number}" for number in range(settings.partitions)]
        self.visitor_inlets = [f"{self.visitors}-{number}" for number in range(settings.inlets)]  # exchanges

    def visitor_stream(self, inlet: int, turn: int) -> str:
        """No name comes twice: while a node is down, publishers would go on writing to the stream that was deleted."""
        return f"{self.visitor_inlets[inlet]}-{turn}"

    def key_stream(self, partition: int) -> str:
        return f"{self._name}.key-{partition}"

    def checkpoints(self, partition: int) -> list[str]:
        return [f"{self._name}.checkpoint-{partition}-{slot}" for slot in "ab"]


def declare(settings: ClusterSettings, topics: Iterable[str]) -> None:
    """What is published goes to `messages`, then to `visitors` or else to `metrics`, and then by topic to an inlet."""
    names, keys = Names(settings), list(map(_binding_key, topics))
    connection = amqp.connect(settings)
    try:
        _agree_on_layout(connection, settings)
        channel = connection.channel()
        for exchange in (names.metrics, names.visitors, *names.visitor_inlets):
            channel.exchange_declare(exchange, "x-consistent-hash", durable=True, internal=True)
        channel.exchange_declare(names.requests, "direct", durable=True)
        _declare_stream(connection, names.positions, _SMALL_STREAM)
        for group, streams in ((names.inlet_group, names.inlets), (names.partition_group, names.partitions)):
            for stream in streams:
                _declare_stream(connection, stream, _retention(settings))
            _bind_super_stream(channel, group, streams)
        is_new = not _has_exchange(connection, names.messages)
        for number, inlet in enumerate(names.inlets):
            channel.queue_bind(inlet, names.metrics, "1")
            channel.exchange_bind(names.visitor_inlets[number], names.visitors, "1")
            if is_new:  # from then on, only the inlet's owner knows whose turn it is
                steer_visitors(connection, settings, number, turn=0, erase=True)
        # Last, or a topic would move from one inlet to another as they are added.
        otherwise = {"alternate-exchange": names.metrics}
        channel.exchange_declare(names.messages, "topic", durable=True, internal=True, arguments=otherwise)
        if _has_exchange(connection, former := f"{settings.name}.topics"):
            # Version 0.1 made it. While both are bound they lead to the same inlet, which takes a message once.
            _subscribe(channel, names, keys)
            channel.exchange_delete(former)
        channel.exchange_bind(names.visitors, names.messages, _binding_key(f"{TOPIC_PREFIX}#"))
        # All through one inlet, or data could overtake the birth that gives its aliases their meaning.
        channel.queue_bind(names.inlets[0], names.messages, _binding_key(f"{SPARKPLUG_ROOT}#"))
        _subscribe(channel, names, keys)
    except amqp.FAILURES as error:
        raise _explain(error) from None
    finally:
        connection.abort()


def prepare_visitors(connection: Connection, settings: ClusterSettings, inlet: int, turn: int) -> None:
    """Make the stream of a turn to come anew: a node that died during an earlier try leaves one without a leader."""
    stream = Names(settings).visitor_stream(inlet, turn)
    try:
        with closing(connection.channel()) as channel:
            channel.queue_delete(stream)
        _declare_stream(connection, stream, _retention(settings))
    except amqp.FAILURES as error:
        raise _explain(error) from None


def steer_visitors(connection: Connection, settings: ClusterSettings, inlet: int, turn: int, erase: bool) -> None:
    """Send the inlet's requests to the stream of this turn. With `erase`, that of the turn before is deleted."""
    names = Names(settings)
    exchange = names.visitor_inlets[inlet]
    stream, former = names.visitor_stream(inlet, turn), names.visitor_stream(inlet, turn - 1)
    try:
        with closing(connection.channel()) as channel:
            _declare_stream(connection, stream, _retention(settings))
            channel.queue_bind(stream, exchange, "1")  # while both are bound, each message goes to one of them
            channel.queue_unbind(former, exchange, "1")
            if erase:
                channel.queue_delete(former)
            else:
                _declare_stream(connection, former, _retention(settings))  # its reader would wait for ever without it
    except amqp.FAILURES as error:
        raise _explain(error) from None


def declare_key_stream(settings: ClusterSettings, name: str) -> None:
    """Only partitions with visitors get one, so this is for a worker that runs, which no refusal must stop."""
    arguments = {"x-max-length-bytes": KEY_FILES * KEY_FILE_BYTES, "x-stream-max-segment-size-bytes": KEY_FILE_BYTES}
    try:
        connection = amqp.connect(settings)
        try:
            _declare_stream(connection, name, arguments)
        finally:
            connection.abort()
    except (UserError, *amqp.FAILURES) as error:
        raise UnavailableError(f"cannot declare {name}: {error!r}") from None


def _retention(settings: ClusterSettings) -> dict[str, Any]:
    return {
        "x-max-age": f"{settings.retention_seconds}s",
        "x-max-length-bytes": settings.retention_bytes,
        "x-stream-max-segment-size-bytes": settings.retention_bytes // _SEGMENTS,
    }


def _subscribe(channel: Channel, names: Names, keys: list[str]) -> None:
    for key in keys:
        channel.exchange_bind(names.messages, "amq.topic", key)


def _has_exchange(connection: Connection, name: str) -> bool:
    try:
        with closing(connection.channel()) as channel:
            channel.exchange_declare(name, passive=True)
    except ChannelClosedByBroker as error:
        if error.reply_code != _NOT_FOUND:
            raise
        return False
    return True


def _agree_on_layout(connection: Connection, settings: ClusterSettings) -> None:
    """The broker refuses to declare an exchange again with another argument, so the first worker's numbers hold."""
    layout = f"{settings.name}.layout.{settings.partitions}.{settings.inlets}"
    try:
        with closing(connection.channel()) as channel:
            channel.exchange_declare(
                f"{settings.name}.layout", durable=True, internal=True, arguments={"alternate-exchange": layout}
            )
    except ChannelClosedByBroker as error:
        if error.reply_code != _DIFFERENT or not (found := re.findall(r"layout\.(\d+)\.(\d+)", error.reply_text)):
            raise
        raise UserError(
            "the cluster was made with cluster.partitions = {} and cluster.inlets = {}, which cannot change; "
            "set those, or start afresh under another cluster.name".format(*found[-1])
        ) from None


def _declare_stream(connection: Connection, name: str, arguments: dict[str, Any]) -> None:
    try:
        with closing(connection.channel()) as channel:
            channel.queue_declare(name, durable=True, arguments={"x-queue-type": "stream"} | arguments)
    except ChannelClosedByBroker as error:
        if error.reply_code != _DIFFERENT or "x-queue-type" in error.reply_text:  # another retention stays
            raise


def _bind_super_stream(channel: Channel, group: str, streams: list[str]) -> None:
    """Tells the broker that the streams belong together, so that it spreads their owners."""
    channel.exchange_declare(group, durable=True, arguments={"x-super-stream": True})
    for number, stream in enumerate(streams):
        channel.queue_bind(stream, group, str(number), {"x-stream-partition-order": number})


def _binding_key(topic: str) -> str:
    """A + may have to cover a dotted name. The inlet drops what the filter does not match after all."""
    return ".".join({"+": "*.#"}.get(level, level) for level in topic.split("/"))


def _explain(error: Exception) -> Exception:
    if isinstance(error, ChannelClosedByBroker | ConnectionClosedByBroker):
        if "x-consistent-hash" in error.reply_text:
            return UserError("RabbitMQ lacks a plugin: run `rabbitmq-plugins enable rabbitmq_consistent_hash_exchange`")
        if error.reply_code in (_ACCESS_REFUSED, _DIFFERENT):
            return UserError(f"RabbitMQ refused what the cluster needs: {error.reply_text}")
    return UnavailableError(f"cannot declare the cluster's streams: {error!r}")
