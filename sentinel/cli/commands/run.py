from sentinel.cli import options


def command(
    broker: options.Broker = None,
    topic: options.Topics = None,
    listen: options.Listen = None,
    config: options.Config = None,
    epsilon: options.Epsilon = None,
) -> None:
    """Watch a broker's metrics and serve alerts. With no broker, watch this machine."""
    from sentinel.config import load_settings

    settings = load_settings(config, broker=broker, topics=topic or None, listen=listen, epsilon=epsilon)

    from sentinel.daemon.daemon import run

    if settings.mqtt.broker:
        run(settings)
        return

    from sentinel.daemon.self_watch import self_watch
    from sentinel.ingest.embedded_broker import embedded_broker

    with embedded_broker(settings.mqtt.embedded_listen):
        run(settings, self_watch(settings.mqtt))
