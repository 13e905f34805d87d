"""What a command tells on standard error while it works: notes, and a progress bar if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def note(text: str) -> None:
    print(f"sentinel: {text}", file=sys.stderr)


@contextmanager
def progress_bar(title: str, share_done: Callable[[], float]) -> Iterator[None]:
    """`share_done` is asked several times a second. What is printed meanwhile appears above the bar."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    progress = Progress(console=console)
    task = progress.add_task(title, total=1)

    def render() -> Progress:
        progress.update(task, completed=share_done())
        return progress

    with Live(console=console, get_renderable=render, transient=True, redirect_stdout=sys.stdout.isatty()):
        yield
