from sentinel.cli import options, remote


def command(
    entity: remote.Entity,
    duration: remote.Duration = "1h",
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Stop an entity or an incident (by its id) from paging for a while. Alerts still show, and learning continues."""
    from sentinel.engine.alerts.alert import moment
    from sentinel.replay.period import parse_duration

    seconds = parse_duration(duration, "--for")
    muted = remote.connect(config, daemon).post("mute", entity=entity, seconds=seconds)
    print(f"muted {entity!r} until {moment(muted['until'])}" if seconds else f"unmuted {entity!r}")
