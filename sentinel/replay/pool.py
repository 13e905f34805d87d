"""Many histories at once, one process for each core."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, MutableSequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

from sentinel.engine.engine import Engine
from sentinel.ingest.tables.history import FileHistory
from sentinel.replay.run import Job, Result, replay

_worker_progress: MutableSequence[float] = []


@contextmanager
def replay_all(
    jobs: list[Job], engine: Engine | None = None
) -> Iterator[tuple[Iterator[Result], MutableSequence[float]]]:
    """The results in the order of the jobs; and the share of each job that is done, which moves as they run.

    Given an `engine`, they all teach that one, in turn.
    """
    # Forked workers share the loaded kernels. Only Linux forks safely.
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    progress: MutableSequence[float] = context.RawArray("d", len(jobs))
    shared = [at for at, job in enumerate(jobs) if not _reads_a_stream(job)]
    workers = min(len(shared), _cores())
    if workers < 2 or engine:
        yield (_run(job, at, progress, engine) for at, job in enumerate(jobs)), progress
        return
    Engine(jobs[0].settings.detection).warm_up()
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, context, _start_worker, (progress,)) as pool:
        try:
            futures = {at: pool.submit(_run_in_worker, jobs[at], at) for at in shared}
            results = (
                _collect(job, futures.pop(at)) if at in futures else _run(job, at, progress)
                for at, job in enumerate(jobs)
            )
            yield results, progress
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _reads_a_stream(job: Job) -> bool:
    """Standard input and pipes belong to this process."""
    return isinstance(job.history, FileHistory) and (
        not job.history.path.is_file() or job.history.path.is_relative_to("/dev")
    )


def _run(job: Job, at: int, progress: MutableSequence[float], engine: Engine | None = None) -> Result:
    result = replay(job, partial(progress.__setitem__, at), engine)
    progress[at] = 1.0
    return result


def _collect(job: Job, future: Future[Result]) -> Result:
    if error := future.exception():
        return Result(job.history.name, problems=[f"{job.history.name} could not be replayed: {error!r}"])
    return future.result()


def _start_worker(progress: MutableSequence[float]) -> None:
    global _worker_progress
    _worker_progress = progress
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_in_worker(job: Job, at: int) -> Result:
    return _run(job, at, _worker_progress)
