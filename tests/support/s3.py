"""A real S3 server on loopback, behind a proxy that can fail as a network does.

It is moto's, unless REPLAYGATE_TEST_S3 gives the endpoint of another that accepts the key `test` and secret `test`.
"""

import http.client
import os
import threading
import uuid
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from replaygate.schemas.store.files import files_at


class Bucket:
    """`fault(method, path)` may answer None, "refuse" (503, nothing done), "lose reply" or "ignore condition"."""

    def __init__(self, backend):
        self.backend, self.name = backend, f"test-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}/agents/shop"
        self.requests = []
        self.fault = lambda method, path: None
        # moto tests a write's condition and then writes, in two steps; S3 does it in one.
        self.one_write = threading.Lock()

    def forward(self, method, path, body=None, headers=()):
        with closing(http.client.HTTPConnection(self.backend)) as connection:
            connection.request(method, path, body, dict(headers))
            reply = connection.getresponse()
            return reply.status, reply.getheaders(), reply.read()

    @property
    def files(self):
        return files_at(self.url)


class _Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        bucket, body = self.server.bucket, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bucket.requests.append((self.command, self.path))
        fault = bucket.fault(self.command, self.path)
        if fault == "ignore condition":
            del self.headers["If-None-Match"]
        if fault == "refuse":
            status, headers, content = 503, [("Content-Length", "0")], b""
        else:
            with bucket.one_write:
                status, headers, content = bucket.forward(self.command, self.path, body, self.headers.items())
        if fault == "lose reply":
            status, headers, content = 500, [("Content-Length", "0")], b""
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("connection", "transfer-encoding", "content-length"):
                self.send_header(name, value)
        length = dict(headers).get("Content-Length", 0) if self.command == "HEAD" else len(content)
        self.send_header("Content-Length", length)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def s3_backend():
    if endpoint := os.environ.get("REPLAYGATE_TEST_S3"):
        yield urlsplit(endpoint).netloc
        return
    from moto.server import create_backend_app
    from werkzeug.serving import WSGIRequestHandler, make_server

    class Quiet(WSGIRequestHandler):
        def log(self, *arguments):
            pass

    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True, request_handler=Quiet)
    with serving(server) as address:
        yield address


@pytest.fixture
def bucket(s3_backend, project, monkeypatch):
    """An empty bucket, which REPLAYGATE_STORE and the AWS variables point at."""
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), _Proxy)
    proxy.bucket = bucket = Bucket(s3_backend)
    assert bucket.forward("PUT", f"/{bucket.name}")[0] == 200
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with serving(proxy) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", f"http://{address}")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        monkeypatch.setenv("REPLAYGATE_STORE", bucket.url)
        yield bucket
