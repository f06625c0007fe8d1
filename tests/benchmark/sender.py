"""The benchmarks' HTTP client. It shares the servers' cores, so it does as little as it can."""

import re
import socket
import time

_ETAG = re.compile(rb'"etag":"(\w+)"')
_LENGTH = re.compile(rb"\ncontent-length: *(\d+)")


class Sender:
    """One kept-alive connection, which it opens again when the server closes it."""

    def __init__(self, server):
        with server.client() as client:
            self.server, self._address = server, (client.base_url.host, client.base_url.port)
            key = client.headers.get("Authorization", "")
            self._own_lines = f"Host: {client.base_url.netloc.decode()}\r\nAuthorization: {key}\r\n"
        self._socket = None

    def send(self, sent):
        """A body for the server's own route, or the (path, headers, body) of several requests."""
        steps = sent if isinstance(sent, list) else [(self.server.path, self.server.headers, sent)]
        for path, headers, body in steps:
            # As the SDK does, it sends the etag of the conversation's last pack.
            etag = self.server.etags.get(body) if path == "/v1/context" else None
            step = (path, headers, b'%b,"known_etag":"%b"}' % (body[:-1], etag) if etag else body)
            status, answer = self._post(*step)
            while status == 429:
                time.sleep(0.02)
                status, answer = self._post(*step)
            assert status == 200, answer
            if path == "/v1/context" and (found := _ETAG.search(answer)):
                self.server.etags[body] = found[1]

    def close(self):
        if self._socket:
            self._socket.close()
            self._socket = None

    def _post(self, path, headers, body):
        if not self._socket:
            self._socket = socket.create_connection(self._address)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        head = f"POST {path} HTTP/1.1\r\n{self._own_lines}{lines}Content-Length: {len(body)}\r\n\r\n"
        self._socket.sendall(head.encode() + body)

        received = self._receive()
        while b"\r\n\r\n" not in received:
            received += self._receive()
        head, _, answer = received.partition(b"\r\n\r\n")
        head = head.lower()
        while len(answer) < int(_LENGTH.search(head)[1]):
            answer += self._receive()
        if b"\nconnection: close" in head:
            self.close()
        return int(head[9:12]), answer

    def _receive(self):
        data = self._socket.recv(2**16)
        assert data, "the server closed the connection"
        return data
