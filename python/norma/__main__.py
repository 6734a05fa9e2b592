"""The `norma` command."""

import os
import signal
import sys
from typing import NoReturn

from norma._command import PROGRAM


def main() -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PROGRAM, ["norma", *sys.argv[1:]])


if __name__ == "__main__":
    main()
