from sentinel.cli import options, remote


def command(entity: remote.Entity, daemon: remote.Address = None, config: options.Config = None) -> None:
    """Retire an entity without an alert, and drop what was learned of it. If it reports again, it starts afresh."""
    remote.connect(config, daemon).post("forget", entity=entity)
    print(f"forgot {entity!r}")
