from pathlib import Path
from typing import Annotated

import typer

from sentinel.cli import options, remote


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or that of an earlier backup.")],
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Copy the running daemon's state, as it is now, into a folder that `run --state` opens."""
    from sentinel.store.backup import save_backup

    with remote.connect(config, daemon).download("backup") as blocks:
        size = save_backup(folder, blocks)
    print(f"saved {size:,} bytes; restore with: sentinel run --state {folder}")
