"""The `norma` program, which comes inside the package."""

import base64
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from norma._core import Error

PROGRAM = Path(__file__).parent / "bin" / "norma"


class Files(NamedTuple):
    model: Path
    tower: Path | None
    draft_head: Path | None


def pull(name: str, file: str | None, offline: bool, with_tower: bool, with_head: bool) -> Files:
    """Downloads a model and its companions unless they are cached. The program does it: the library has no network."""
    flags = [f"--hf-file={file}"] * bool(file) + ["--offline"] * offline + ["--no-mmproj"] * (not with_tower)
    flags += ["--no-draft-head"] * (not with_head)
    with subprocess.Popen(
        [PROGRAM, "pull", "--json", *flags, "--", name],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
    ) as process:
        assert process.stdout and process.stderr
        try:
            for line in process.stderr:  # A notebook shows only what goes through sys.stderr.
                print(line, end="", file=sys.stderr)
            answer = json.loads(process.stdout.read() or "{}")
            status = process.wait()
        finally:
            process.kill()
    if "path" not in answer:
        raise Error(answer.get("error", f"the download of '{name}' ended with status {status}"))
    return Files(_path(answer), *(_path(answer[key]) if key in answer else None for key in ("mmproj", "draft_head")))


def _path(answer: dict[str, str]) -> Path:
    return Path(os.fsdecode(base64.b64decode(answer.get("path_base64", "")) or answer["path"].encode()))


class Server:
    """A `norma serve` on a free port of loopback. The kernel ends it with this process, even one that is killed."""

    def __init__(self, flags: Sequence[str], on_log: Callable[[str], object]) -> None:
        command = [str(PROGRAM), "serve", *flags, "--host", "127.0.0.1", "--port", "0", "--ready-json"]
        self._last_words = ""
        reading_end, writing_end = os.pipe()
        self._keeper = threading.Thread(target=self._keep, args=(command, writing_end, on_log), daemon=True)
        self._keeper.start()
        with os.fdopen(reading_end, "rb") as output:
            address = output.readline()
        if not address:
            self._keeper.join()
            raise Error(f"norma serve did not start: {self._last_words}")
        self.port: int = json.loads(address)["port"]

    def is_running(self) -> bool:
        return self._keeper.is_alive()

    def _keep(self, command: Sequence[str], output: int, on_log: Callable[[str], object]) -> None:
        """Runs the server and copies its log. It is the end of this thread that the kernel watches for."""
        prctl, set_parent_death_signal = ctypes.CDLL(None).prctl, 1
        try:
            server = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                errors="replace",
                preexec_fn=lambda: prctl(set_parent_death_signal, signal.SIGKILL),
            )
        except OSError as error:
            self._last_words = str(error)
            return
        finally:
            os.close(output)
        with server:
            for line in server.stderr or ():
                self._last_words = line.rstrip()
                on_log(self._last_words)
