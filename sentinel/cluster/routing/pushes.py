"""Passes what comes by HTTP straight to the partitions' logs. Their owners gather it, whichever worker took it."""

import asyncio
import threading
import time
from collections import defaultdict
from http import HTTPStatus

import numpy as np

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.routing import records
from sentinel.cluster.routing.partitioner import partition_of
from sentinel.common.samples import Samples
from sentinel.ingest.decode.dispatch import Dispatcher
from sentinel.ingest.http.push import Push, Receipt
from sentinel.queries.query import QueryError

_AT_ONCE = 12  # of the HTTP threads, so that a stalled broker leaves some for /healthz
_WAIT = 1.0  # seconds, for a turn among those


class PushRouter:
    def __init__(self, context: WorkerContext, dispatcher: Dispatcher) -> None:
        self._context, self._dispatcher, self._turns = context, dispatcher, threading.Semaphore(_AT_ONCE)

    def push(self, push: Push, loop: asyncio.AbstractEventLoop) -> Receipt:
        """For an HTTP thread. Returns once a majority of each log's replicas has the samples."""
        if not self._turns.acquire(timeout=_WAIT):
            raise QueryError("too many requests wait for RabbitMQ", HTTPStatus.SERVICE_UNAVAILABLE)
        try:
            return asyncio.run_coroutine_threadsafe(self._write(push), loop).result()
        except UnavailableError as error:
            self._context.error_log.note(error)
            raise QueryError(str(error), HTTPStatus.SERVICE_UNAVAILABLE) from None
        finally:
            self._turns.release()

    async def _write(self, push: Push) -> Receipt:
        receipt, routed = await self._context.compute(self._route, push)
        streams, names = self._context.streams, self._context.names.partitions
        writes = (streams.append(names[partition], messages) for partition, messages in routed.items())
        for outcome in await asyncio.gather(*writes, return_exceptions=True):
            if outcome:
                raise outcome
        return receipt

    def _route(self, push: Push) -> tuple[Receipt, dict[int, list[bytes]]]:
        receipt = self._dispatcher.decode_push(push, time.time())
        shares = _split(receipt.samples, len(self._context.names.partitions))
        return receipt, {partition: _as_records(share) for partition, share in shares.items()}


def _split(samples: Samples, partitions: int) -> dict[int, Samples]:
    shares: dict[int, Samples] = defaultdict(lambda: Samples(samples.arrived))
    samples.spell_out()
    owners = np.array([partition_of(shape.entity, partitions) for shape in samples.shapes], np.intp)
    for partition in np.unique(owners).tolist():
        share, places = shares[partition], np.flatnonzero(owners == partition)
        share.shapes = list(map(samples.shapes.__getitem__, places.tolist()))
        share.times = bytearray(np.frombuffer(samples.times)[places])
        share.values = bytearray(np.frombuffer(samples.values)[places])
    for histogram in samples.histograms:
        shares[partition_of(next(filter(None, histogram.shapes)).entity, partitions)].histograms.append(histogram)
    for delta in samples.deltas:
        shares[partition_of(delta.shape.entity, partitions)].deltas.append(delta)
    return shares


def _as_records(samples: Samples) -> list[bytes]:
    """Halved until each fits a frame."""
    record = records.encode(samples)
    if len(record) <= records.FRAGMENT_BYTES or len(samples) == 1:
        return [record]
    first, second = Samples(samples.arrived), Samples(samples.arrived)
    room = len(samples) // 2
    at = min(room, len(samples.shapes))
    first.shapes, second.shapes = samples.shapes[:at], samples.shapes[at:]
    first.times, second.times = samples.times[: 8 * at], samples.times[8 * at :]
    first.values, second.values = samples.values[: 8 * at], samples.values[8 * at :]
    at = room - len(first)
    first.histograms, second.histograms = samples.histograms[:at], samples.histograms[at:]
    at = room - len(first)
    first.deltas, second.deltas = samples.deltas[:at], samples.deltas[at:]
    return _as_records(first) + _as_records(second)
