"""Runs the tests on the Windows build in $NORMA_WINDOWS_DIR, under Wine."""

import contextlib
import os
import re
import shlex
import subprocess
import tempfile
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

# Parts of the names of tests that only Linux can pass, by the reason.
LINUX_ONLY = {
    "Windows has no MPI": ["test_mpi.py"],
    "it types at libedit, and tests/python/windows has the console": ["test_terminal.py"],
    "it copies the program, which here is a script": ["test_another_build_misses"],
    "it needs Linux's modes, links, pipes, signals or words for errors": [
        "test_entries_reveal_nothing",
        "test_odd_files_among_the_models",
        "test_health_is_503",
        "test_what_stops_a_server_from_starting",
    ],
    "it escapes a space with a backslash, which on Windows ends a folder": ["test_the_command_and_ollamas_generate"],
    "Windows has other places for a user's files": ["follows_xdg", "the_first_that_huggingface_hub_finds"],
    "Schannel reads no folder of authorities": ["named[SSL_CERT_DIR-]", "named[REQUESTS_CA_BUNDLE-]"],
    "Windows' libcurl is newer, and shortens a pause to six hours": ["test_a_very_long_pause"],
    "Wine's Vulkan needs a display": ["server/test_vulkan.py"],
    "it sets a limit of Linux's on the process": [
        "runs_out_of_memory",
        "small_stacks",
        "take_turns_for_memory",
        "limit_on_address_space",
        "keeps_no_memory_from_others",
        "a context of millions",
    ],
}
# What the Windows build gets wrong. docs/install.md has these.
KNOWN_FAULTS = {
    "MinGW's std::filesystem has a file's time in whole seconds": ["test_the_least_recently_used_go_first"],
}


def reason_for(test, reasons):
    return next((reason for reason, names in reasons.items() if any(name in test for name in names)), None)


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


def with_slashes(text):
    """Mends the paths that a Windows program has made by adding to those of a test."""
    paths = re.escape(tempfile.gettempdir()) + r"/[^\s'\"]*"
    return re.sub(paths, lambda path: path[0].replace("\\", "/"), text)


def on_linux(path):
    """Where a file is that a Windows program has named."""
    drive, _, rest = str(path).strip().replace("\\", "/").rpartition(":")
    return (Path(SETTINGS["WINEPREFIX"], "dosdevices", f"{drive.lower() or 'z'}:") / rest.lstrip("/")).resolve()
