"""What the daemon and a cluster's worker share as processes: HTTP, supervision, and reloading the settings."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from http import HTTPStatus
from operator import attrgetter
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from sentinel.common.errors import UserError
from sentinel.common.signals import Signals
from sentinel.config import Settings
from sentinel.ingest.decode.dispatch import Dispatcher
from sentinel.ingest.http import push
from sentinel.notify.notifier import Notifier
from sentinel.queries.query import QueryError
from sentinel.runtime.allocator import limit_free_memory
from sentinel.serve.app import make_app
from sentinel.serve.front import Front
from sentinel.serve.server import MAX_BODY_BYTES
from sentinel.serve.source import Health, Source
from sentinel.supervised.spec import DeclaredModels, declare

log = logging.getLogger(__name__)

Loader = Callable[[], Settings]


class Service(Source, ABC):
    def __init__(self, settings: Settings, dispatcher: Dispatcher) -> None:
        self._settings, self._dispatcher, self._notifier = settings, dispatcher, Notifier()
        self._app, self._reloaded = make_app(self, settings.http), True

    @abstractmethod
    def run(self, supervise: Callable[[], None]) -> None:
        """Call `supervise`, on any one thread. If it returns, stop cleanly."""

    @abstractmethod
    def turn(self) -> None:
        """One round of the supervised loop. It returns within a second."""

    @abstractmethod
    def _fixed_settings(self, new: Settings) -> Iterable[str]:
        """Those whose change needs a restart."""

    @abstractmethod
    def _adopt(self, new: Settings, declared: DeclaredModels) -> None:
        """It may raise UserError, but only before it changes anything."""

    def loss(self) -> str | None:
        """What would be lost if the process ended now."""
        return None

    def backup(self) -> AbstractContextManager[Iterator[bytes]]:
        raise QueryError("a cluster's state is kept by RabbitMQ, and no worker has it all", HTTPStatus.NOT_IMPLEMENTED)

    def answer(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Serves HTTP by the settings now in force."""
        return self._app(request, start_response)

    def largest_body(self, path: str) -> int:
        return max(self._settings.ingest.max_message_bytes * (path in push.PATHS), MAX_BODY_BYTES)

    def reload(self, load: Loader) -> None:
        """Take all of the new settings, or none."""
        try:
            new = load()
            for name in ("http.listen", *self._fixed_settings(new)):
                if attrgetter(name)(new) != attrgetter(name)(self._settings):
                    raise UserError(f"a change of {name.replace('.path', '.folder')} needs a restart")
            self._adopt(new, declare(new.model))
        except UserError as error:
            self._reloaded = False
            log.error("the settings were not reloaded, and the old ones stay in force: %s", error)
        else:
            self._settings, self._app, self._reloaded = new, make_app(self, new.http), True
            log.info("reloaded the settings")

    def _configure_notifier(self, settings: Settings) -> None:
        self._notifier.configure(settings.notify, settings.mqtt, settings.http.listen)

    def _health(self, stalled: bool, problem: str | None, **more: Any) -> Health:
        return Health(
            stalled=stalled,
            problem="ingest has stalled" if stalled else problem,
            messages=self._dispatcher.messages,
            rejected=dict(self._dispatcher.rejections.counts),
            epsilon=self._settings.detection.epsilon,
            reloaded=self._reloaded,
            delivering=self._notifier.is_delivering,
            notifications=tuple(self._notifier.families()),
            **more,
        )


def run_service(make: Callable[[], Service], front: Front, load: Loader | None, signals: Signals) -> None:
    """Run until SIGTERM or Ctrl-C. On SIGHUP, `load` gives the new settings."""
    limit_free_memory()
    signals.watch_threads()
    service = make()
    signals.stop_gently(service.loss)
    front.hand_over(service)
    service.run(partial(_supervise, service, load, signals, front.thread))
    if loss := service.loss():
        raise UserError(loss)
    log.info("stopped")


def _supervise(service: Service, load: Loader | None, signals: Signals, http: threading.Thread) -> None:
    while not signals.stop:
        service.turn()
        if signals.dead_thread or not http.is_alive():
            raise UserError(f"stopping, because the {signals.dead_thread or http.name} thread has died")
        if signals.reload and load:
            signals.reload = False
            service.reload(load)
