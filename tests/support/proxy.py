"""An HTTP proxy on loopback, in front of an emulator, that delays, fails and garbles requests."""

import http.client
import json
import random
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("429", "503", "reset", "lost answer", "stall", "short", "garbled answer", "garbled upload")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body_bytes: int

    @property
    def copies_a_part(self):
        return "partNumber=" in self.path and "x-amz-copy-source" in self.headers

    @property
    def uploads_a_part(self):
        return "partNumber=" in self.path and not self.copies_a_part

    @property
    def completes_an_upload(self):
        return self.method == "POST" and "uploadId=" in self.path


@dataclass(frozen=True)
class Answer:
    """What the proxy says in the server's place."""

    status: int
    body: str = ""
    headers: dict = field(default_factory=dict)


def gcs_error(status, message, **headers):
    body = json.dumps({"error": {"code": status, "message": message}})
    return Answer(status, body, {"Content-Type": "application/json", **headers})


def s3_error(status, code, message="", **headers):
    return Answer(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>", headers)


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        pass  # Clients hang up on purpose here.

    @contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()


class Proxy(LoopbackServer):
    """`choose(method, path)` gives a fault, an HTTP status as text, or None.

    Where that is too coarse, `answer(request)` gives an Answer, a fault or None, and `add_headers(request)` gives
    headers to add to the server's answer. `requests` has all that came.
    """

    def __init__(self, upstream, choose=lambda method, path: None, stall_seconds=1.0):
        super().__init__(_Handler)
        self.upstream, self.choose, self.stall_seconds = upstream.removeprefix("http://"), choose, stall_seconds
        self.answer, self.add_headers = lambda request: None, lambda request: {}
        self.seconds_per_mebibyte = 0  # Of a request's body.
        self.seen, self.requests = Counter(), []
        self.random = random.Random(0)


def at_random(seed, share, faults=FAULTS):
    draw = random.Random(seed)
    return lambda method, path: draw.choice(faults) if draw.random() < share else None


def is_download(method, path):
    return method == "GET" and "alt=media" in path


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _relay(self):
        proxy = self.server
        body = self._read_body()
        request = Request(self.command, self.path, self.headers, len(body))
        proxy.requests.append(request)
        fault = proxy.answer(request) or proxy.choose(self.command, self.path)
        if isinstance(fault, Answer):
            return self._answer(fault.status, fault.headers.items(), fault.body.encode())
        proxy.seen[fault] += 1
        if fault == "stall":
            time.sleep(proxy.stall_seconds)
        if fault in ("reset", "stall"):
            return self._reset()
        if fault and fault.isdigit():
            return self._answer(int(fault), [("Content-Type", "application/json")], b'{"error": {"message": "no"}}')
        # Only an object's content has a checksum. A request to compose is JSON, which TLS alone protects.
        if fault == "garbled upload" and len(body) > 1000 and "/compose" not in self.path:
            body = self._garbled(body, 600, len(body) - 100)  # Within the content, past the form's own headers.
        connection = http.client.HTTPConnection(proxy.upstream, timeout=60)
        connection.request(self.command, self.path, body, dict(self.headers))
        answer = connection.getresponse()
        data = answer.read()
        connection.close()
        if fault == "lost answer":
            return self._reset()
        if fault == "garbled answer" and data and (is_download(self.command, self.path) or "Range" in self.headers):
            data = self._garbled(data, 0, len(data))
        headers = [(name, value.replace(proxy.upstream, proxy.url[7:])) for name, value in answer.getheaders()]
        headers += proxy.add_headers(request).items()
        return self._answer(answer.status, headers, data, short=fault == "short")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _relay

    def _read_body(self):
        size, body = int(self.headers.get("Content-Length", 0)), bytearray()
        if not self.server.seconds_per_mebibyte:
            return self.rfile.read(size)
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 << 10)  # Else the kernel takes it all.
        while piece := self.rfile.read(min(1 << 20, size - len(body))):
            body += piece
            # The client cannot see its last megabytes leave its own buffer, so a delay of those would be silence.
            if size - len(body) > 5 << 20:
                time.sleep(self.server.seconds_per_mebibyte)
        return bytes(body)

    def _garbled(self, data, start, end):
        at = self.server.random.randrange(start, end)
        return data[:at] + bytes([data[at] ^ self.server.random.randrange(1, 256)]) + data[at + 1 :]

    def _answer(self, status, headers, data, short=False):
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection", "date"):
                self.send_header(name, value)
        is_head = self.command == "HEAD"
        self.send_header("Content-Length", dict(headers).get("Content-Length", "0") if is_head else str(len(data)))
        self.end_headers()
        if not is_head:
            self.wfile.write(data[: len(data) // 2] if short else data)
        self.close_connection = short

    def _reset(self):
        with suppress(OSError):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
