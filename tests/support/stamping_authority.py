"""A time-stamping authority on loopback, whose answers come from `openssl ts`."""

import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
CONFIGURATION = """
[tsa]
default_tsa = main
[main]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
certs = chain.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


class Authority:
    """Like a public one, it signs with a certificate from an intermediate, and sends its whole chain."""

    def __init__(self, folder):
        self.folder, self.queries, self.answer = folder, [], self.reply
        folder.mkdir(exist_ok=True)
        root = _issue("Test root", None, x509.BasicConstraints(True, None))
        middle = _issue("Test intermediate, with a longer name", root, x509.BasicConstraints(True, None))
        signer = _issue(
            "Test stamps", middle, x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
        )
        self.root, self.root_file = root[0], folder / "root.pem"
        self.root_file.write_bytes(root[0].public_bytes(PEM))
        (folder / "chain.pem").write_bytes(middle[0].public_bytes(PEM) + root[0].public_bytes(PEM))
        (folder / "signer.pem").write_bytes(signer[0].public_bytes(PEM))
        key = signer[1].private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / "signer.key").write_bytes(key)
        (folder / "tsa.cnf").write_text(CONFIGURATION)
        (folder / "serial").write_text("01")

    def openssl(self, *arguments):
        return subprocess.run(
            ["openssl", "ts", *arguments], cwd=self.folder, capture_output=True, check=True
        ).stdout

    def reply(self, query):
        (self.folder / "query").write_bytes(query)
        return 200, self.openssl("-reply", "-config", "tsa.cnf", "-queryfile", "query")

    @contextmanager
    def serving(self):
        """Yields its address. Set `answer` to make it misbehave."""
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                authority.queries.append(self.rfile.read(int(self.headers["Content-Length"])))
                status, body = authority.answer(authority.queries[-1])
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/"
            finally:
                server.shutdown()


def _issue(name, issuer, extension):
    """Returns a certificate and its key. It is valid long enough for tests that move the clock."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer_name, signing_key = (issuer[0].subject, issuer[1]) if issuer else (subject, key)
    margin = timedelta(days=30)
    builder = x509.CertificateBuilder(
        issuer_name, subject, key.public_key(), x509.random_serial_number(), now - margin, now + margin
    )
    return builder.add_extension(extension, critical=True).sign(signing_key, hashes.SHA256()), key
