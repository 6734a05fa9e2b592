"""Runs the tests on the Windows build in $NORMA_WINDOWS_DIR, under Wine."""

import contextlib
import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WINDOWS_DIR = os.environ.get("NORMA_WINDOWS_DIR")

SETTINGS = {
    "WINEPREFIX": str(ROOT / "build/wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",  # The first two would be downloaded.
    "DISPLAY": "",  # Or making the prefix opens a window.
    "LC_ALL": "C.UTF-8",
}


@contextlib.contextmanager
def running_wine():
    """Keeps Wine's server up, so that programs start quickly and none of its services holds a test's pipes."""
    os.environ.update(SETTINGS)
    Path(SETTINGS["WINEPREFIX"]).mkdir(exist_ok=True)
    apart = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "--persistent"], **apart)
    subprocess.run(["wine", "wineboot"], check=True, **apart)
    try:
        yield
    finally:
        subprocess.run(["wineserver", "--kill"], **apart)


def write_launcher(path, program):
    path.write_text(f'#!/bin/sh\nexec wine {shlex.quote(str(program))} "$@"\n')
    path.chmod(0o755)
    return path


def on_linux(path):
    """Where a file is that a Windows program has named."""
    drive, _, rest = str(path).strip().replace("\\", "/").rpartition(":")
    return (Path(SETTINGS["WINEPREFIX"], "dosdevices", f"{drive.lower() or 'z'}:") / rest.lstrip("/")).resolve()
