"""A real TLS receiver on loopback. Names resolve only through a fake, so nothing else can be reached."""

import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network
from types import SimpleNamespace

import pytest
from cryptography import x509

from apps.audit.actors import operator
from apps.webhooks import egress
from apps.webhooks.services import generate_secret
from tests.support.certificates import write_self_signed

HOST = "hooks.example.test"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=dict(self.headers), body=body))
        self.server.answer(self)

    def reply(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://{HOST}:{self.server_address[1]}"
        self.requests, self.lookups, self.status = [], [], 204

    def answer(self, handler):
        handler.reply(self.status)

    def resolve(self, host, port):
        self.lookups.append(host)
        if not host.endswith(".example.test") or port != self.server_address[1]:
            raise socket.gaierror
        return ["127.0.0.1"]


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return write_self_signed(tmp_path_factory.mktemp("tls") / "receiver.pem", x509.DNSName(HOST))


@pytest.fixture
def receiver(certificate, settings, monkeypatch):
    settings.WEBHOOK_PRIVATE_NETWORKS = [ip_network("127.0.0.1")]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    egress.trusted_authorities.cache_clear()
    with Receiver(certificate) as server:
        monkeypatch.setattr(egress, "resolve", server.resolve)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
    egress.trusted_authorities.cache_clear()


@pytest.fixture
def secret(world, receiver):
    """Of the endpoint `siem`, which takes flagged turns at the receiver."""
    entry = {"endpoint_id": "siem", "url": f"{receiver.url}/in?from=console", "event_types": ["turn.flagged"]}
    world.configure("webhook-endpoints", [entry])
    return generate_secret(world.space, "siem", actor=operator()).secret
