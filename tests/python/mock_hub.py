"""A stand-in for the Hugging Face hub, on loopback."""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PAGE = 3  # Files in each page of a listing.


@dataclass
class Request:
    path: str
    token: str | None
    start: int


def listing_entry(path, content):
    entry = {"type": "file", "path": path, "size": len(content)}
    entry["oid"] = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    if path.endswith((".gguf", ".safetensors")):
        entry |= {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(content).hexdigest(), "size": len(content)}}
    return entry


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", cut_at=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut_at])

    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        request = Request(unquote(url.path), self.headers.get("Authorization"), start)
        hub.requests.append(request)
        if hub.token and request.token != f"Bearer {hub.token}":
            self.reply(401, b"Invalid credentials")
        elif request.path == "/api/models/acme/tiny/tree/main":
            self.list_files(int(parse_qs(url.query).get("cursor", [0])[0]))
        elif (path := request.path.removeprefix("/acme/tiny/resolve/main/")) not in hub.files:
            self.reply(404, b"Not found")
        elif hub.storage:
            self.reply(302, b"Moved", Location=hub.storage.url + self.path)
        else:
            hub.send_file(self, hub.files[path], start)

    def list_files(self, first):
        entries = [{"type": "directory", "path": "docs"}, *(listing_entry(*file) for file in self.server.files.items())]
        next_page = f"{self.server.url}{urlsplit(self.path).path}?recursive=true&cursor={first + PAGE}"
        link = {"Link": f'<{next_page}>; rel="next"'} if first + PAGE < len(entries) else {}
        self.reply(200, json.dumps(entries[first : first + PAGE]).encode(), **link)


def send_file(handler, content, start, cut_at=None):
    if start == 0:
        handler.reply(200, content, cut_at)
    else:
        extent = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        handler.reply(206, content[start:], cut_at, **extent)


class MockHub(ThreadingHTTPServer):
    """Serves the one repository acme/tiny. A test makes it misbehave by replacing `send_file`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []
        self.token = None  # That it demands.
        self.storage = None  # Another hub, to which it redirects downloads.
        self.send_file = send_file
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def downloads(self):
        """The path and first byte of each request for a file."""
        return [(r.path.partition("/resolve/main/")[2], r.start) for r in self.requests if "/resolve/" in r.path]
