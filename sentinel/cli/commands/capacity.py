from typing import Annotated

import typer

from sentinel.cli import file_options, options, remote
from sentinel.common.errors import UserError


@file_options.reads_history
def command(
    reading: file_options.Reading,
    files: file_options.FilesOrDaemon = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How many to list.")] = 20,
    as_json: remote.AsJson = False,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """List the disks, memories and other capacities that will run out, soonest first."""
    import msgspec

    from sentinel.cli.progress import note
    from sentinel.common.quantities import duration, written
    from sentinel.config import load_settings
    from sentinel.engine import capacity
    from sentinel.engine.alerts.alert import moment

    if files and daemon:
        raise UserError("capacity takes either files or --daemon")
    if files:
        from sentinel.replay.forecasts import learn

        settings = load_settings(config)
        engine, is_whole = learn(files, reading(settings), settings, note)
        view = capacity.ranked(*capacity.candidates(engine, limit), limit)
    else:
        answer, is_whole = remote.connect(config, daemon).get("capacity", limit=limit), True
        view = msgspec.convert(answer, capacity.Capacity)
    if as_json:
        remote.print_json(view)
    elif view.series:
        rows = (
            (
                *(duration(one.seconds_left) if one.seconds_left else "none", moment(one.time), one.entity, one.series),
                *(written(number, one.unit) for number in (one.value, one.limit)),
            )
            for one in view.series
        )
        remote.print_table(("LEFT", "RUNS OUT", "ENTITY", "SERIES", "NOW", "LIMIT"), rows)
    elif view.watched:
        print(f"nothing is running out, of {view.watched:,} series with a limit")
    elif is_whole:
        print("no series is named like a disk or a memory; give one a `limit` in a rule")
    raise typer.Exit(0 if is_whole else 1)
