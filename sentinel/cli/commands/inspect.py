from typing import Annotated

import typer

from sentinel.cli import options

Seconds = Annotated[float, typer.Option("--seconds", metavar="N", min=0.1, max=86400, help="How long to listen.")]
Everything = Annotated[bool, typer.Option("--all", help="List every series, not the first few of each topic.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def command(
    broker: options.Broker = None,
    topic: options.Topics = None,
    config: options.Config = None,
    seconds: Seconds = 12,  # Telegraf and collectd send every 10
    everything: Everything = False,
    as_json: Json = False,
) -> None:
    """Listen to a broker briefly, and show how each topic is read and why any message is rejected."""
    import msgspec

    from sentinel.config import load_settings
    from sentinel.ingest.decode.inspection import describe_survey, listen

    settings = load_settings(config, broker=broker, topics=topic or None)
    survey = listen(settings.mqtt, settings.ingest, settings.zone, seconds)
    survey.label_tags = settings.label_tags
    if as_json:
        print(msgspec.json.encode({"topics": survey.reports(), "partial": survey.is_partial}).decode())
    else:
        print("\n".join(describe_survey(survey, everything)))
