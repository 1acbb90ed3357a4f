import hashlib
import os
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from bench.data.downloads import Published
from bench.data.official import OFFICIAL
from bench.data.table import EXTRACT


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        self.server.before_answer()
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(200)
            self.send_header("Content-Length", str(len(self.server.files[name])))
            self.end_headers()
            self.wfile.write(self.server.files[name][: self.server.cut_at])

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.cut_at = {}, [], None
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
    with Server() as server:

        def moved(file):
            return file and replace(file, url=server.address(file.name))

        for name, source in OFFICIAL.items():
            local = replace(source, download=moved(source.download), split_lists=moved(source.split_lists))
            monkeypatch.setitem(OFFICIAL, name, local)
        for name, file in EXTRACT.items():
            monkeypatch.setitem(EXTRACT, name, moved(file))
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def nats_records():
    folder = os.environ.get("OGLBENCH_NATS_RECORDS")
    if not folder:
        pytest.skip("needs official NATS-Bench records and meta.pickle.pbz2 in OGLBENCH_NATS_RECORDS")
    return Path(folder)
