"""Times every feature beside its baseline, and prints a Markdown table: python -m benchmarks [PART...] [--quick]"""

import argparse
import importlib
import multiprocessing
import platform
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from benchmarks.figure import HEADER, remark

PARTS = (
    *(
        "engine",
        "end-to-end",
        "formats",
        "remote-write",
        "fleets",
        "latency",
        "page",
        "startup",
        "commands",
        "checkpoint",
    ),
    *("disk", "replay", "visitors", "taught", "cluster"),
)
ONLY_WHEN_NAMED = ("soak",)
_PATIENCE = 1500  # seconds for one part


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.partition(":")[0])
    known = PARTS + ONLY_WHEN_NAMED
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(known)}; all but soak by default")
    parser.add_argument("--quick", action="store_true", help="small sizes, for a first look")
    parser.add_argument("--against", type=Path, metavar="DIR", help="for commands: another checkout, after `uv sync`")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(known):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    machine = f"{platform.machine()}, {psutil.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB"
    print(f"Python {platform.python_version()} on {platform.system()}, {machine}\n\n{HEADER}", flush=True)
    failed = [name for name in arguments.parts or PARTS if not _run_apart(name, arguments)]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


def _run_apart(name, arguments):
    """In a process of its own, so that its imports, memory and faults touch no other part."""
    began, part = time.monotonic(), multiprocessing.get_context("fork").Process(target=_run, args=(name, arguments))
    part.start()
    part.join()
    if part.exitcode:
        print(remark(f"`{name}` failed"), flush=True)
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return not part.exitcode


def _run(name, arguments):
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"{name} did not end in {_PATIENCE} s"))
    signal.alarm(_PATIENCE)
    part = importlib.import_module(f"benchmarks.{name.replace('-', '_')}")
    print(remark(f"**`{name}`**: {part.__doc__.splitlines()[0]}"), flush=True)
    try:
        for figure in part.measure(arguments.quick, *([arguments.against] if name == "commands" else [])):
            print(figure, flush=True)
    except pytest.skip.Exception as reason:  # how `find_program` tells of a missing one
        print(remark(f"Skipped: {reason}"), flush=True)


if __name__ == "__main__":
    main()
