"""Makes a state folder of a checkpoint that comes from elsewhere."""

import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from sentinel.common.errors import UserError
from sentinel.store import checkpoint, files, manifest
from sentinel.store.folder import Folder
from sentinel.store.frames import DamagedError, NewerError


def save_backup(path: Path, blocks: Iterable[bytes]) -> int:
    """Returns its size. An earlier backup there is replaced, once the new one has proved whole."""
    with closing(Folder(path, advice="choose another folder")) as folder:
        earlier = folder.numbers("checkpoint")
        if folder.numbers("journal") or len(earlier) > 1:
            raise UserError(f"{path} holds a daemon's state, which a backup would replace; choose another folder")
        folder.draft.unlink(missing_ok=True)
        draft = files.create(folder.draft)
        try:
            for block in blocks:
                files.write_all(draft, block)
            files.sync(draft)
            with folder.draft.open("rb") as stream:
                checkpoint.verify(stream)
            folder.commit(max(earlier, default=1))
            os.close(manifest.write_manifest(path / manifest.NAME, {}))
            return os.fstat(draft).st_size
        except DamagedError as error:
            raise UserError(f"the backup did not arrive whole ({error}), so it was not kept") from None
        except NewerError as error:
            raise UserError(f"the daemon is of a newer version ({error}); back it up with that version") from None
        except OSError as error:
            raise UserError(f"cannot write the backup in {path}: {error.strerror}") from None
        finally:
            os.close(draft)
            folder.draft.unlink(missing_ok=True)
