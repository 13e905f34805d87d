"""Keeps numpy's linear algebra to one thread."""

import os


def use_one_thread() -> None:
    """Call before numpy is imported. On small matrices and a busy machine, threads mostly wait for each other."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
