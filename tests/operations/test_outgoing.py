"""A running worker, set up by its environment alone, reaches a mail server and a receiver over TLS."""

import base64
import socketserver
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address

import pytest
import time_machine
from cryptography import x509
from standardwebhooks import Webhook

from tests.support.certificates import write_self_signed
from tests.support.installation import wait_for
from tests.support.records import turn


class Smtp(socketserver.BaseRequestHandler):
    """Offers a login only after STARTTLS."""

    def handle(self):
        with self.request.makefile("rb") as lines:
            for answer in (b"220 ready", b"250-hello\r\n250 STARTTLS"):
                self.request.sendall(answer + b"\r\n")
                lines.readline()
        self.request.sendall(b"220 go on\r\n")
        with self.server.tls.wrap_socket(self.request, server_side=True) as tls, tls.makefile("rb") as lines:
            login = None
            for line in lines:
                verb, answer = line[:4].upper(), b"250 ok"
                if verb == b"EHLO":
                    answer = b"250-hello\r\n250 AUTH PLAIN"
                elif verb == b"AUTH":
                    login, answer = base64.b64decode(line.split()[2]), b"235 welcome"
                elif verb == b"DATA":
                    tls.sendall(b"354 go on\r\n")
                    self.server.received.append((login, b"".join(iter(lines.readline, b".\r\n"))))
                tls.sendall(answer + b"\r\n")


class Hook(BaseHTTPRequestHandler):
    def setup(self):
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def do_POST(self):
        self.server.received.append(
            (self.rfile.read(int(self.headers["content-length"])), dict(self.headers))
        )
        self.send_response(204)
        self.end_headers()


@contextmanager
def listening(handler, certificate):
    with socketserver.TCPServer(("127.0.0.1", 0), handler) as server:
        server.received, server.port = [], server.server_address[1]
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(certificate)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.one_database
def test_worker_sends_mail_with_a_login_and_a_signed_webhook(installation):
    certificate = write_self_signed(installation.folder / "tls.pem", x509.IPAddress(ip_address("127.0.0.1")))
    with listening(Smtp, certificate) as smtp, listening(Hook, certificate) as receiver:
        installation.env |= {
            "SSL_CERT_FILE": str(certificate),
            "NIADRA_WEBHOOK_PRIVATE_NETWORKS": "127.0.0.1",
            "NIADRA_SMTP_HOST": "127.0.0.1",
            "NIADRA_SMTP_PORT": str(smtp.port),
            "NIADRA_SMTP_USER": "console",
            "NIADRA_SMTP_PASSWORD": "pass word",
        }
        installation.serve("--no-jobs")
        key = installation.start_recording()
        url = f"https://127.0.0.1:{receiver.port}/in"
        installation.configure(
            "webhook-endpoints", [{"endpoint_id": "siem", "url": url, "event_types": ["turn.flagged"]}]
        )
        secret = installation.admin.post("/v1/webhooks/endpoints/siem/secret", json={}).json()["secret"]
        installation.client(key).post("/v1/turns", json={"turns": [turn(turn_id="t1", flags=["error"])]})
        installation.run("bootstrap", "--project", "acme", "--admin", "second@example.com")
        proposal = {"type": "recording", "document": {"kept_days": 60}, "reason": "For longer"}
        installation.admin.post("/v1/config/diffs", json=proposal | {"space_id": installation.space_id})

        # Mail about a diff that its author could approve waits some minutes.
        installation.move_clock(days=0.01)
        worker = installation.start("worker")
        wait_for(lambda: smtp.received and receiver.received, 30)
        worker.terminate()
        assert worker.wait(60) == 0

    body, headers = receiver.received[0]
    with time_machine.travel(int(headers["webhook-timestamp"])):
        assert Webhook(secret).verify(body, headers)["data"]["turn_id"] == "t1"
    [(login, mail)] = smtp.received
    assert (login, b"To: second@example.com" in mail) == (b"\0console\0pass word", True)
