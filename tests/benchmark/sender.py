"""The benchmarks' HTTP client. It shares the servers' cores, so it does as little as it can."""

import re
import socket
import time

_ETAG = re.compile(rb'"etag":"(\w+)"')


class Sender:
    """One kept-alive connection, which it opens again when the server closes it."""

    def __init__(self, server):
        with server.client() as client:
            self.server, self._address = server, (client.base_url.host, client.base_url.port)
            self._headers = {
                "Host": client.base_url.netloc.decode(),
                "Authorization": client.headers.get("Authorization", ""),
            }
        self._stream = None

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
        if self._stream:
            self._stream.close()
            self._socket.close()
            self._stream = None

    def _post(self, path, headers, body):
        if not self._stream:
            self._socket = socket.create_connection(self._address)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._stream = self._socket.makefile("rb")
        every = self._headers | headers | {"Content-Length": len(body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in every.items())
        self._socket.sendall(f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body)

        status = int(self._stream.readline().split()[1])
        received = dict(
            line.lower().rstrip().partition(b": ")[::2] for line in iter(self._stream.readline, b"\r\n")
        )
        answer = self._stream.read(int(received[b"content-length"]))
        if received.get(b"connection") == b"close":
            self.close()
        return status, answer
