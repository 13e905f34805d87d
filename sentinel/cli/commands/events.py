from typing import Annotated

import typer

from sentinel.cli import options, remote


def command(
    entity: Annotated[str | None, typer.Argument(metavar="ENTITY", help="Only this entity's events.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="How many to list, newest first.")] = 50,
    delete: Annotated[str | None, typer.Option(metavar="ID", help="Delete the event with this id.")] = None,
    as_json: remote.AsJson = False,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """List the deploys and other events that were recorded, or delete one."""
    import msgspec

    from sentinel.common.annotations import Annotation
    from sentinel.common.quantities import duration
    from sentinel.engine.alerts.alert import moment

    client = remote.connect(config, daemon)
    if delete is not None:
        event = msgspec.convert(client.post("events/delete", id=delete), Annotation)
        print(f"deleted {event.title} of {moment(event.time)}")
    elif (listed := client.get("events", entity=entity, limit=limit)) and not as_json:
        rows = (
            (one.id, moment(one.time), duration(one.seconds) if one.seconds else "", one.kind, one.scope, one.text)
            for one in msgspec.convert(listed, list[Annotation])
        )
        remote.print_table(("ID", "TIME", "FOR", "KIND", "ENTITIES", "TEXT"), rows)
    elif as_json:
        remote.print_json(listed)
    else:
        print("no events")
