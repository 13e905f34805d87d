import time

from sentinel.cli import options
from sentinel.common.signals import Signals


def command(listen: options.Listen = None) -> None:
    """Watch a simulated fleet through a few incidents. It needs no broker, and saves nothing."""
    started, signals = time.time(), Signals(reloadable=False)

    from sentinel.config import load_settings
    from sentinel.serve.front import serving

    settings = load_settings(listen=listen)
    with serving(settings.http, settings.ingest.max_message_bytes) as front:
        print("Starting a broker and a simulated fleet. The very first start also compiles the models.", flush=True)

        from sentinel.demo.launch import launch

        launch(settings.http, front, started, signals)
