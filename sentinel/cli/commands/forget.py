from sentinel.cli import options, remote


def command(entity: remote.Entity, daemon: remote.Address = None, config: options.Config = None) -> None:
    """Delete an entity and what was learned about it, without an alert. If it returns, it is learned again."""
    remote.connect(config, daemon).post("forget", entity=entity)
    print(f"forgot {entity!r}")
