"""Where the program starts. It imports next to nothing, so that Ctrl-C is taken care of from the first moment."""

import signal
import sys
from types import FrameType

_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    interrupted = False

    def interrupt(_: int, __: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGINT, interrupt)
        from sentinel import cli

        cli.main()
    except (KeyboardInterrupt, Exception):
        if not interrupted:  # a library that is being imported may turn Ctrl-C into an error of its own
            raise
        sys.exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
