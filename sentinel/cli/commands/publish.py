import sys
from pathlib import Path
from typing import Annotated

import typer

from sentinel.cli import file_options, options
from sentinel.common.errors import UserError


@file_options.reads_history
def command(
    reading: file_options.Reading,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="Files as for `replay`. Without files, send this host's metrics."),
    ] = None,
    follow: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Send an access log as it grows, to visitors/NAME.")
    ] = None,
    confirm: Annotated[bool, typer.Option(help="With --follow, send lines again until a daemon confirms them.")] = True,
    broker: options.Broker = None,
    entity: Annotated[
        str | None,
        typer.Option(
            "--entity",
            "--site",
            metavar="NAME",
            help="The entity or site.",
            show_default="the file's or the host's name",
        ),
    ] = None,
    interval: Annotated[float, typer.Option(metavar="SECONDS", help="The time between this host's readings.")] = 10,
    count: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after N readings of this host.")] = None,
    config: options.Config = None,
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="Where --follow saves its position.")] = None,
) -> None:
    """Send this host's metrics, the history in files, or a growing access log to a broker."""
    from sentinel.config import load_settings

    settings = load_settings(config, broker=broker, state=state)
    if follow:
        from sentinel.publish.access_log import publish_log

        if files:
            raise UserError("--follow takes one log, and no other files; run a publisher for each")
        log_format, max_bytes = settings.visitors.log_format, settings.ingest.max_message_bytes
        publish_log(settings.mqtt, follow, entity, settings.state.path, confirm, log_format, max_bytes)
        return
    if not files:
        from sentinel.publish.host import publish_host

        if not 0.01 <= interval <= 86400:
            raise UserError("--interval must lie between 0.01 and 86400 seconds")
        publish_host(settings.mqtt, entity, interval, count)
        return

    from dataclasses import replace

    from sentinel.cli.progress import note, progress_bar
    from sentinel.common.text import counted
    from sentinel.ingest.tables.history import file_histories
    from sentinel.ingest.tables.similar_names import similar_name_notes
    from sentinel.publish.history import HistoryPublisher

    histories = file_histories(files, reading(settings))
    if entity is not None:
        if len(histories) > 1:
            raise UserError("--entity goes with one file; several files are named after themselves")
        histories = [replace(histories[0], name=entity)]
    publisher = HistoryPublisher(settings.mqtt, settings.zone)
    try:
        with progress_bar("Publishing", lambda: publisher.progress):
            publisher.publish(histories)
    finally:
        for problem in publisher.problems:
            note(problem)
    for remark in similar_name_notes(publisher.entities) + similar_name_notes(publisher.series):
        print(remark, file=sys.stderr)
    if publisher.rows:
        print(f"published {counted(publisher.rows, 'row')}", file=sys.stderr)
    if publisher.unheard:
        print(
            f"nobody is subscribed to {publisher.unheard:,} of the messages; start `sentinel run` first",
            file=sys.stderr,
        )
    raise typer.Exit(1 if publisher.problems else 0)
