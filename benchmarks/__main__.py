"""Measures the daemon beside its baseline, and prints a Markdown table: python -m benchmarks [PART...] [--quick]"""

import argparse
import platform
import sys
import time

import psutil

from benchmarks import agents, end_to_end, engine, latency, memory, startup

PARTS = {
    "engine": engine,
    "end-to-end": end_to_end,
    "agents": agents,
    "memory": memory,
    "latency": latency,
    "startup": startup,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.partition(":")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--quick", action="store_true", help="small sizes, for a first look")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print(f"Python {platform.python_version()} on {platform.machine()}, {psutil.cpu_count()} cores\n")
    print("| Measure | Sentinel | Baseline | Ratio | Goal |\n| --- | ---: | ---: | ---: | --- |")
    for name in arguments.parts or PARTS:
        began = time.monotonic()
        for figure in PARTS[name].measure(arguments.quick):
            print(figure, flush=True)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
