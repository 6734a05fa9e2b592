"""A server that is started for a measurement, and a client for it."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any


class RefusedError(Exception):
    """The server answered, but not with a 200."""


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def call(self, path: str, **body: object) -> Any:
        """A POST, or with no body a GET."""
        connection = HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            response = connection.getresponse()
            if response.status != 200:
                raise RefusedError(response.read().decode())
            return json.load(response)
        finally:
            connection.close()

    def timed(self, path: str, **body: object) -> tuple[float, Any]:
        start = time.perf_counter()
        answer = self.call(path, **body)
        return time.perf_counter() - start, answer

    def is_ready(self) -> bool:
        with suppress(OSError, RefusedError):
            return bool(self.call("/health"))
        return False


@contextmanager
def running(command: Sequence[object], home: Path) -> Iterator[Server]:
    """norma or llama-server, offline, and with no caches but those in `home`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folders = {name: str(home / name) for name in ("NORMA_CACHE", "LLAMA_CACHE", "HF_HUB_CACHE", "OLLAMA_MODELS")}
    words = [*map(str, command), "--offline", "--host", "127.0.0.1", "--port", str(port)]
    with (
        (home / "log").open("wb") as log,
        subprocess.Popen(words, env=os.environ | folders, stdout=log, stderr=log) as process,
    ):
        try:
            server = Server(process, port)
            while not server.is_ready():
                if process.poll() is not None:
                    raise SystemExit((home / "log").read_text())
                time.sleep(0.02)
            yield server
        finally:
            process.terminate()
