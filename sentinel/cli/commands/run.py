from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from typing import Annotated

import typer

from sentinel.cli import options
from sentinel.common.errors import UserError
from sentinel.common.signals import Signals

_WORKER_THREADS = 16  # API requests wait while a partition moves, and must leave some for /metrics and /healthz


def command(
    broker: options.Broker = None,
    topic: options.Topics = None,
    listen: options.Listen = None,
    state: options.StateFolder = None,
    config: options.Config = None,
    epsilon: options.Epsilon = None,
    cluster: options.Cluster = None,
    no_broker: Annotated[
        bool, typer.Option("--no-broker", help="Take samples by HTTP alone: remote write and OpenTelemetry.")
    ] = False,
    no_self_watch: Annotated[
        bool, typer.Option("--no-self-watch", help="Start the embedded broker, but do not watch this machine.")
    ] = False,
) -> None:
    """Watch metrics from MQTT or HTTP, and serve alerts. By default, start a broker and watch this machine."""
    signals = Signals(reloadable=True)

    from sentinel.config import load_settings
    from sentinel.serve.front import serving

    flags = {"broker": broker, "topics": topic or None, "listen": listen, "state": state, "epsilon": epsilon}
    flags |= {"mqtt_enabled": False if no_broker else None, "self_watch": False if no_self_watch else None}
    load = partial(load_settings, config, cluster=cluster, **flags)
    settings = load()
    if settings.cluster.url:
        if not all(map(find_spec, ("cryptography", "pika", "rstream"))):
            raise UserError("--cluster needs RabbitMQ's clients; in Sentinel's source folder: pip install '.[cluster]'")

        with serving(settings.http, settings.ingest.max_message_bytes, _WORKER_THREADS) as front:
            from sentinel.cluster.worker import Worker
            from sentinel.runtime.service import run_service

            run_service(partial(Worker, settings), front, load, signals)
        return

    with serving(settings.http, settings.ingest.max_message_bytes) as front, ExitStack() as stack:
        from sentinel.daemon.daemon import run
        from sentinel.store.store import Store

        store = stack.enter_context(closing(Store(settings.state))) if settings.state.enabled else None
        feeder, mqtt, drain = None, settings.mqtt, None
        if mqtt.enabled and mqtt.broker is None:
            from sentinel.ingest.mqtt.embedded_broker import embedded_broker
            from sentinel.publish.host import self_watch

            drain = stack.enter_context(embedded_broker(mqtt.embedded_listen, mqtt.username, mqtt.password))
            feeder = self_watch(mqtt) if mqtt.self_watch else None
        run(settings, front, signals, feeder, load, store, drain)
