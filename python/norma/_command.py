"""The `norma` program, which comes inside the package."""

import subprocess
import sys
from pathlib import Path

from norma._core import Error

PROGRAM = Path(__file__).parent / "bin" / "norma"


def pull(name: str, file: str | None, offline: bool) -> Path:
    """Downloads a model unless it is cached. The program does it, so that the library needs no network code."""
    flags = [f"--hf-file={file}"] * bool(file) + ["--offline"] * offline
    with subprocess.Popen(
        [PROGRAM, "pull", *flags, "--", name], stdout=subprocess.PIPE, stderr=subprocess.PIPE, errors="surrogateescape"
    ) as process:
        assert process.stdout and process.stderr
        try:
            for line in process.stderr:
                if line.startswith("norma: "):
                    raise Error(line.removeprefix("norma: ").strip())
                print(line, end="", file=sys.stderr)
            path = process.stdout.read().removesuffix("\n")
            if process.wait() != 0:
                raise Error(f"the download of '{name}' ended with status {process.returncode}")
        finally:
            process.kill()
    return Path(path)
