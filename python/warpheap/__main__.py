"""The `warpheap` command."""

import os
import signal
import sys

from ._files import PROGRAM


def main() -> None:
    # Python ignores these, and a program under `warpheap run` would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(PROGRAM, ["warpheap", *sys.argv[1:]])


if __name__ == "__main__":
    main()
