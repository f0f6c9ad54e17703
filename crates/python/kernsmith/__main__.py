"""Hands this process over to the `kernsmith` command."""

import os
import signal
import subprocess
import sys

from ._command import EXECUTABLE


def main() -> None:
    command = [str(EXECUTABLE), *sys.argv[1:]]
    if sys.platform == "win32":
        sys.exit(subprocess.call(command))
    # Python ignores these, and a program under `run` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(EXECUTABLE, command)


if __name__ == "__main__":
    main()
