"""Writes a checkpoint, from a forked process if ingest is to go on meanwhile.

The child sees memory as it was at the fork. Only pages that the parent changes are copied, and the child lets go
of each page once it is written, so the copy never approaches the size of the state unless the disk is very slow.
"""

import ctypes
import errno
import gc
import mmap
import os
import signal
import stat
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from sentinel.store import checkpoint, files
from sentinel.store.checkpoint import Block, Done, Part
from sentinel.store.frames import Bytes

Encoder = Callable[[Done], Iterator[Bytes]]

_FLUSH_BYTES = 16 << 20
_SYNC_BYTES = 256 << 20  # a sync of the journal may have to wait for all that is unsynced here
_STUCK_SECONDS = 300
_BLOCK_BYTES = 1 << 20

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def write(file: int, encode: Encoder, done: Done = lambda _: None) -> None:
    size = flushed = synced = 0
    is_on_disk = stat.S_ISREG(os.fstat(file).st_mode)
    for block in encode(done):
        files.write_all(file, block)
        size += len(block) if is_on_disk else 0
        if size - flushed >= _FLUSH_BYTES:
            files.uncache(file, size)
            flushed = size
        if size - synced >= _SYNC_BYTES:
            files.sync(file)
            synced = size
    if is_on_disk:
        files.sync(file)


def fork_writer(file: int, encode: Encoder) -> int:
    """Returns the child's process id, for `wait_for_writer`. The parts may change from then on."""
    parent = os.getpid()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child takes no thread's lock
        if child := os.fork():
            return child

    def done(block: Block) -> None:
        if os.getppid() != parent:
            os._exit(errno.ESRCH)
        signal.alarm(_STUCK_SECONDS)
        _release(block)

    status = errno.EIO
    try:
        gc.disable()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        # Should the parent be killed, its ports and its lock must not live on here.
        os.closerange(0, file)
        os.closerange(file + 1, os.sysconf("SC_OPEN_MAX"))
        signal.alarm(_STUCK_SECONDS)
        write(file, encode, done)
        status = 0
    except OSError as error:
        status = error.errno or status
    finally:
        os._exit(status)


@contextmanager
def streaming(parts: Mapping[str, Part]) -> Iterator[Iterator[bytes]]:
    """The checkpoint in blocks, through a pipe. The parts may change once it is entered. A failure cuts it short."""
    outlet, inlet = os.pipe()
    with os.fdopen(outlet, "rb") as pipe:
        try:
            child = fork_writer(inlet, partial(checkpoint.encode, parts))
        finally:
            os.close(inlet)
        try:
            yield iter(partial(pipe.read, _BLOCK_BYTES), b"")
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def wait_for_writer(child: int) -> None:
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status:
        raise OSError(status, os.strerror(status) if status > 0 else f"its writer was ended by signal {-status}")


def _release(rows: Block) -> None:
    address = rows.ctypes.data
    start, end = address + -address % mmap.PAGESIZE, (address + rows.nbytes) // mmap.PAGESIZE * mmap.PAGESIZE
    if start < end:
        _madvise(start, end - start, mmap.MADV_DONTNEED)
