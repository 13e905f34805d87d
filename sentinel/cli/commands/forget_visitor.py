from sentinel.cli import options, remote


def command(
    site: remote.Site, visitor: remote.Visitor, daemon: remote.Address = None, config: options.Config = None
) -> None:
    """Erase one visitor of a website, with its evidence. If it comes again, it starts afresh."""
    remote.connect(config, daemon).post("visitor/forget", site=site, visitor=visitor)
    print(f"forgot {visitor!r} on {site!r}")
