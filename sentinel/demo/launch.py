"""Starts the broker, the fleet and the daemon, all in this process."""

import logging
import socket
from functools import partial

from sentinel.common.signals import Signals
from sentinel.config import Settings
from sentinel.daemon.daemon import run
from sentinel.demo.feeder import FleetFeeder
from sentinel.engine.alerts.alert import Event
from sentinel.ingest.mqtt.embedded_broker import embedded_broker
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.runtime import locked_state
from sentinel.serve.front import Front
from sentinel.serve.settings import HttpSettings
from sentinel.supervised.settings import ModelSettings

MODEL = ModelSettings(
    name="load", kind="linear", entity="web-[12]", inputs=("requests_per_second",), target="cpu_percent", alert=True
)
_WELCOME = """
  The page    {url}/
  Alerts      {url}/api/alerts, `sentinel alerts{flag}`, and the lines below
  Scores      `sentinel entities{flag}`
  Visitors    {url}/api/visitors
  A model     {url}/api/models
  Prometheus  {url}/metrics
  The broker  mqtt://{broker}, topics metrics/HOST and visitors/shop

The first incident comes within seconds, and others follow every few minutes. Ctrl-C stops; nothing is kept.
"""


def _is_recent(started: float, record: logging.LogRecord) -> bool:
    """The warnings of the weeks of learning would push the welcome off the screen. The page still lists them."""
    return not any(isinstance(part, Event) and part.alert.start < started - 3600 for part in record.args or ())


def launch(http: HttpSettings, front: Front, started: float, signals: Signals) -> None:
    """Of the user's settings only `http` counts, so that made-up data reaches no real broker, state or pager."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        broker = f"127.0.0.1:{free.getsockname()[1]}"
    settings = Settings(mqtt=BrokerSettings(embedded_listen=broker), http=http, model=(MODEL,))
    flag = "" if http.listen == HttpSettings().listen else f" --daemon {http.listen}"
    welcome = _WELCOME.format(url=f"http://{http.listen}", flag=flag, broker=broker)
    locked_state.log.addFilter(partial(_is_recent, started))
    with embedded_broker(broker):
        run(settings, front, signals, FleetFeeder(settings.mqtt, started, welcome))
