"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", envvar="SENTINEL_CONFIG", help="A TOML file of settings.")
]
Broker = Annotated[
    str | None,
    typer.Option("--broker", metavar="URL", help="The MQTT broker, as mqtt://HOST:PORT; also mqtts://, ws://, wss://."),
]
Topics = Annotated[
    list[str] | None,
    typer.Option("--topic", metavar="FILTER", help="A topic filter; repeat it for more.", show_default="#"),
]
Listen = Annotated[
    str | None,
    typer.Option("--listen", metavar="HOST:PORT", help="Where to serve HTTP.", show_default="127.0.0.1:9464"),
]
StateFolder = Annotated[
    Path | None, typer.Option("--state", metavar="DIR", help="The folder that keeps what is learned.")
]
Epsilon = Annotated[
    float | None,
    typer.Option("--epsilon", metavar="E", help="The sensitivity. A smaller value gives fewer alerts."),
]
Cluster = Annotated[
    str | None,
    typer.Option("--cluster", metavar="URL", help="Run as a worker on RabbitMQ: amqp://NODE,NODE or amqps://."),
]
