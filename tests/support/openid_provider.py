"""A small OpenID Connect provider on loopback: discovery, the code flow with PKCE, and user information."""

import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from jwt.utils import base64url_encode

CLIENT_ID, CLIENT_SECRET = "console", "a client secret of over 32 characters"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = self.server.url
        if self.path == "/userinfo":
            return self._reply(self.server.tokens[self.headers["Authorization"].removeprefix("Bearer ")])
        if self.server.discovery is not None:
            return self._reply(self.server.discovery)
        endpoints = {f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "userinfo")}
        return self._reply({"issuer": url, "jwks_uri": f"{url}/keys", **endpoints})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        return self._give_tokens(form) if self.path == "/token" else self._sign_in(form["sub"])

    def _sign_in(self, subject):
        asked, code = dict(parse_qsl(urlsplit(self.path).query)), secrets.token_hex()
        self.server.codes[code] = (
            asked,
            {"sub": subject, "auth_time": time.time(), **self.server.people[subject]},
        )
        back = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
        self._reply({}, 302, Location=back)

    def _give_tokens(self, form):
        asked, claims = self.server.codes.pop(form["code"])
        challenge = base64url_encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
        expected = (CLIENT_SECRET, asked["redirect_uri"], asked["code_challenge"])
        if form["client_secret"] != CLIENT_SECRET:
            return self._reply({"error": "invalid_client"}, 401)
        if (form["client_secret"], form["redirect_uri"], challenge) != expected:
            return self._reply({"error": "invalid_grant"}, 400)
        self.server.tokens[token := secrets.token_hex()] = claims
        signed = {"iss": self.server.url, "aud": CLIENT_ID, "exp": int(time.time()) + 600, **claims}
        return self._reply(
            {"access_token": token, "token_type": "Bearer", "id_token": jwt.encode(signed, CLIENT_SECRET)}
        )

    def _reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def openid_provider():
    """Yields the server: its `url`, and `people`, the claims of each subject."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.people, server.codes, server.tokens, server.discovery = {}, {}, {}, None
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
