from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec

from sentinel.cli import options
from sentinel.common.errors import UserError
from sentinel.common.signals import Signals


def command(
    broker: options.Broker = None,
    topic: options.Topics = None,
    listen: options.Listen = None,
    state: options.StateFolder = None,
    config: options.Config = None,
    epsilon: options.Epsilon = None,
    cluster: options.Cluster = None,
) -> None:
    """Watch a broker's metrics and serve alerts. With no broker, watch this machine."""
    signals = Signals(reloadable=True)

    from sentinel.config import load_settings

    flags = {"broker": broker, "topics": topic or None, "listen": listen, "state": state, "epsilon": epsilon}
    load = partial(load_settings, config, cluster=cluster, **flags)
    settings = load()
    if settings.cluster.url:
        if not (find_spec("pika") and find_spec("rstream")):
            raise UserError("--cluster needs RabbitMQ's clients; in Sentinel's source folder: pip install '.[cluster]'")

        from sentinel.cluster.worker import Worker
        from sentinel.runtime.service import run_service

        run_service(partial(Worker, settings), settings, load, signals)
        return

    from sentinel.daemon.daemon import run
    from sentinel.store.store import Store

    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(settings.state))) if settings.state.enabled else None
        feeder, mqtt, drain = None, settings.mqtt, None
        if mqtt.broker is None:
            from sentinel.ingest.mqtt.embedded_broker import embedded_broker
            from sentinel.publish.host import self_watch

            drain = stack.enter_context(embedded_broker(mqtt.embedded_listen, mqtt.username, mqtt.password))
            feeder = self_watch(mqtt)
        run(settings, feeder, load, signals, store, drain)
