"""Lists the journals that the folder should have, since a file cannot tell of its own loss."""

import os
from pathlib import Path

import msgspec

from sentinel.store import files, frames, strict_msgpack

NAME = "state-manifest"


class Extent(msgspec.Struct, frozen=True):
    size: int  # the bytes that were on disk; the newest journal has grown since
    gap_follows: bool = False  # what came next could not be written


Manifest = dict[int, Extent]  # by the journal's number


def read_manifest(path: Path) -> Manifest:
    """Empty if there is none, and in a backup."""
    if not path.exists():
        return {}
    with path.open("rb") as stream:
        frames.read_title(stream, "manifest")
        manifest: Manifest = strict_msgpack.decode(frames.read_frame(stream), Manifest)
    return manifest


def write_manifest(path: Path, manifest: Manifest) -> None:
    """A power cut may bring the earlier one back, which only asks for less."""
    draft, body = path.with_name(f"{path.name}-draft"), msgspec.msgpack.encode(manifest)
    draft.unlink(missing_ok=True)
    file = files.create(draft)
    try:
        files.write_all(file, frames.title("manifest") + frames.head(body) + body)
        files.sync(file)
        draft.replace(path)
    finally:
        os.close(file)
        draft.unlink(missing_ok=True)
