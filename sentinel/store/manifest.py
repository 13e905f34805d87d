"""Lists the journals that the folder should have, since a file cannot tell of its own loss.

Its first frame says how much of the newest journal has been synced, which tells a cut from a crash. That frame is
rewritten in place and never synced, so it costs the disk next to nothing, and after a power cut it asks for less.
"""

import os
from pathlib import Path

import msgspec

from sentinel.store import files, frames, strict_msgpack

NAME = "state-manifest"
_TITLE = frames.title("manifest")


class Extent(msgspec.Struct, frozen=True):
    size: int  # the bytes that were on disk
    gap_follows: bool = False  # what came next could not be written


Manifest = dict[int, Extent]  # by the journal's number


def read_manifest(path: Path) -> Manifest:
    """Empty if there is none, and in a backup."""
    if not path.exists():
        return {}
    with path.open("rb") as stream:
        frames.read_title(stream, "manifest")
        synced = int.from_bytes(frames.read_frame(stream), "little")
        manifest: Manifest = strict_msgpack.decode(frames.read_frame(stream), Manifest)
    if manifest:
        newest = manifest[max(manifest)]
        manifest[max(manifest)] = Extent(max(newest.size, synced), newest.gap_follows)
    return manifest


def note_synced(file: int, size: int) -> None:
    os.pwrite(file, _mark(size), len(_TITLE))


def _mark(size: int) -> bytes:
    return frames.head(body := size.to_bytes(8, "little")) + body


def write_manifest(path: Path, manifest: Manifest) -> int:
    """Returns it open, for `note_synced`. A power cut may bring the earlier one back, which only asks for less."""
    draft, body = path.with_name(f"{path.name}-draft"), msgspec.msgpack.encode(manifest)
    draft.unlink(missing_ok=True)
    file = files.create(draft)
    try:
        files.write_all(file, _TITLE + _mark(0) + frames.head(body) + body)
        files.sync(file)
        draft.replace(path)
    except OSError:
        os.close(file)
        draft.unlink(missing_ok=True)
        raise
    return file
