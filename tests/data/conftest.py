import gzip
import hashlib
import os
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from bench.data.official import OFFICIAL
from bench.fetching import transfer
from bench.fetching.downloads import Published
from bench.spaces.nb201.tables import EXTRACT


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.lstrip("/")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append(name)
        server.starts.append(start)
        if status := (server.statuses.pop(0) if server.statuses else None) or (name not in server.files and 404):
            self.send_error(status)
            return
        server.before_answer()
        content, start, headers = server.files[name], start if server.honours_ranges else 0, {}
        if server.compresses and "gzip" in self.headers["Accept-Encoding"]:
            content, headers["Content-Encoding"] = gzip.compress(content), "gzip"
        status = 416 if start >= len(content) else 206 if start else 200
        if start:
            span = "*" if status == 416 else f"{start}-{len(content) - 1}"
            headers["Content-Range"] = f"bytes {span}/{len(content)}"
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            for header in (headers | {"Content-Length": len(content[start:])}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content[start : server.cut_at][: server.cut_after])

    def do_CONNECT(self):
        self.server.outside.append(self.path)
        self.send_error(403)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.starts, self.outside = {}, [], [], []
        self.statuses = []  # the errors with which the next requests are answered
        self.cut_at = self.cut_after = None  # a position in the file, and a count of bytes in each answer
        self.honours_ranges, self.compresses = True, False
        self.before_answer = lambda: None

    def address(self, name):
        return f"http://127.0.0.1:{self.server_port}/{name}"

    def publish(self, name, content):
        self.files[name] = content
        return Published(self.address(name), hashlib.sha256(content).hexdigest())


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """An empty loopback server that takes the place of every real address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "PAUSES_SECONDS", (0,) * len(transfer.PAUSES_SECONDS))
    with Server() as server:
        monkeypatch.setenv("https_proxy", server.address(""))  # an address that was not moved ends here too

        def moved(file):
            if file:
                mirrors = tuple(server.address(f"mirror{number}/{file.name}") for number in range(len(file.mirrors)))
                return replace(file, url=server.address(file.name), mirrors=mirrors)
            return None

        for name, source in OFFICIAL.items():
            local = replace(source, download=moved(source.download), split_lists=moved(source.split_lists))
            monkeypatch.setitem(OFFICIAL, name, local)
        for name, file in EXTRACT.items():
            monkeypatch.setitem(EXTRACT, name, moved(file))
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield server
        server.shutdown()
    assert not server.outside


@pytest.fixture
def nats_records():
    folder = os.environ.get("OGLBENCH_NATS_RECORDS")
    if not folder:
        pytest.skip("needs official NATS-Bench records and meta.pickle.pbz2 in OGLBENCH_NATS_RECORDS")
    return Path(folder)
