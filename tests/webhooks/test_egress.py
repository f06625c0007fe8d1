import threading
from contextlib import suppress
from ipaddress import ip_network

import pytest

from apps.webhooks import egress


def check(monkeypatch, *addresses):
    """Asks only the guard, which opens no connection."""
    monkeypatch.setattr(egress, "resolve", lambda host, port: addresses)
    return egress.checked_addresses("hooks.example.test", 443)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.9", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.7.7", "100.64.0.1"),
        *("192.0.0.99", "198.18.0.1", "224.0.1.1", "240.0.0.1", "255.255.255.255"),
        *("::1", "::", "fe80::1%eth0", "fec0::1", "fd12::1", "ff0e::1"),
        *("::ffff:10.1.2.3", "::10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::1"),
    ],
)
def test_guard_refuses_a_name_with_any_address_that_is_not_public(monkeypatch, address):
    with pytest.raises(egress.NotSent, match="address_refused"):
        check(monkeypatch, "11.22.33.44", address)


def test_guard_passes_public_addresses_and_those_the_operator_lists(monkeypatch, settings):
    settings.WEBHOOK_PRIVATE_NETWORKS = [ip_network("10.1.0.0/16")]
    allowed = ["11.22.33.44", "2a00:1::1", "64:ff9b::b16:212c", "10.1.2.3", "::ffff:10.1.2.3"]
    assert check(monkeypatch, *allowed) == allowed
    with pytest.raises(egress.NotSent, match="address_refused"):
        check(monkeypatch, "10.2.0.1")


@pytest.mark.parametrize(
    "url", ["http://a.test/", "https://", "https://u:p@a.test/", "https://a.test:99999/", "https://[x/"]
)
def test_bad_urls(url):
    with pytest.raises(egress.NotSent, match="invalid_url"):
        egress.parse_target(url)


def test_connection_uses_the_one_checked_lookup_and_names_the_host(receiver):
    assert egress.post(f"{receiver.url}/in?a=1", b"{}", {}).status == 204
    [request] = receiver.requests
    assert (request.path, request.headers["host"]) == ("/in?a=1", receiver.url.removeprefix("https://"))
    assert receiver.lookups == ["hooks.example.test"]


def test_loopback_is_refused_unless_listed(receiver, settings):
    settings.WEBHOOK_PRIVATE_NETWORKS = []
    with pytest.raises(egress.NotSent, match="address_refused"):
        egress.post(receiver.url, b"{}", {})
    assert receiver.requests == []


def test_certificate_must_name_the_host_and_be_trusted(receiver, monkeypatch):
    with pytest.raises(egress.NotSent, match="tls_error"):
        egress.post(receiver.url.replace("hooks.", "other."), b"{}", {})
    monkeypatch.delenv("SSL_CERT_FILE")
    egress.trusted_authorities.cache_clear()
    with pytest.raises(egress.NotSent, match="tls_error"):
        egress.post(receiver.url, b"{}", {})
    assert receiver.requests == []


def test_redirect_is_not_followed(receiver):
    receiver.answer = lambda handler: handler.reply(307, location=f"{receiver.url}/elsewhere")
    assert egress.post(receiver.url, b"{}", {}).status == 307
    assert len(receiver.requests) == 1


def test_unknown_name_and_an_answer_that_is_not_http(receiver):
    with pytest.raises(egress.NotSent, match="dns_failure"):
        egress.post("https://unknown.invalid/", b"{}", {})
    receiver.answer = lambda handler: handler.wfile.write(b"nonsense\r\n")
    with pytest.raises(egress.NotSent, match="connection_failed"):
        egress.post(receiver.url, b"{}", {})


def test_answer_that_drips_for_ever_is_cut(receiver, monkeypatch):
    monkeypatch.setattr(egress, "TIMEOUT_SECONDS", 0.5)
    over = threading.Event()

    def drip(handler):
        with suppress(OSError):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nx-slow: ")
            while not over.wait(0.02):
                handler.wfile.write(b"a")

    receiver.answer = drip
    try:
        with pytest.raises(egress.NotSent, match="timeout"):
            egress.post(receiver.url, b"{}", {})
    finally:
        over.set()
