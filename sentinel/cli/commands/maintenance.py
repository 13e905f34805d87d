from sentinel.cli import options, remote


def command(
    pattern: remote.Pattern, duration: remote.Duration, daemon: remote.Address = None, config: options.Config = None
) -> None:
    """Open a maintenance window now, in which the entities neither page nor learn."""
    from sentinel.engine.alerts.alert import moment
    from sentinel.replay.period import parse_duration

    seconds = parse_duration(duration, "--for")
    window = remote.connect(config, daemon).post("maintenance", match=pattern, seconds=seconds)
    entities = "1 entity" if window["matched"] == 1 else f"{window['matched']:,} entities"
    print(f"{entities} in maintenance until {moment(window['until'])}" if seconds else f"{entities} out of maintenance")
