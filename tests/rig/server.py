"""A loopback HTTP server that records requests and can fail any of them."""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: object
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body or b"{}")


@dataclass
class Reply:
    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status, body):
        self.reply = Reply(status, body)


class Server:
    def __init__(self, answer=None):
        self.requests = []
        self.latency = 0
        # Called with the request and a function that answers it. Returning None cuts the connection.
        self.intercept = lambda request, answer: answer()
        self.lock = threading.Lock()
        if answer:
            self.answer = answer

    def answer(self, request):
        return Reply()

    @property
    def writes(self):
        return [request for request in self.requests if request.method not in ("GET", "HEAD")]

    def _answer(self, request):
        with self.lock:
            try:
                return self.answer(request)
            except Refusal as refusal:
                return refusal.reply

    def __enter__(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle_any(self):
                size = int(self.headers.get("Content-Length", 0))
                request = Request(self.command, self.path, self.headers, self.rfile.read(size))
                server.requests.append(request)
                time.sleep(server.latency)
                reply = server.intercept(request, lambda: server._answer(request))
                with suppress(OSError):
                    if reply is None:
                        self.close_connection = True
                        self.connection.shutdown(socket.SHUT_RDWR)
                        return
                    is_json = not isinstance(reply.body, bytes)
                    body = json.dumps(reply.body).encode() if is_json else reply.body
                    self.send_response(reply.status)
                    for name, value in (
                        {"Content-Type": "application/json"} if is_json else {}
                    ).items() | reply.headers.items():
                        self.send_header(name, value)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(b"" if self.command == "HEAD" else body)

            do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, request, address):
                import sys

                if not isinstance(sys.exception(), ConnectionError):
                    super().handle_error(request, address)

        self._listener = Listener(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._listener.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown()
        self._listener.server_close()


def forward(request, port):
    from http.client import HTTPConnection

    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(request.method, request.target, request.body, dict(request.headers))
    reply = connection.getresponse()
    dropped = ("content-length", "connection", "server", "date", "transfer-encoding")
    return Reply(
        reply.status, reply.read(), {name: value for name, value in reply.getheaders() if name.lower() not in dropped}
    )
