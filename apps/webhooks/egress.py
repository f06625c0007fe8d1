"""Makes every request to a webhook receiver: over HTTPS, to an address that was checked, with no redirects."""

import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cache
from http.client import HTTPException
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

from django.conf import settings
from urllib3 import BaseHTTPResponse, Retry
from urllib3.connection import HTTPSConnection
from urllib3.exceptions import (
    ConnectTimeoutError,
    HTTPError,
    InvalidHeader,
    LocationParseError,
    NewConnectionError,
)
from urllib3.util import Url, parse_url
from urllib3.util.ssl_match_hostname import CertificateError

TIMEOUT_SECONDS = 10.0

_NAT64 = ip_network("64:ff9b::/96")
# Some versions of `ipaddress` call the first two global. The last is Azure's address for its own host.
_NOT_PUBLIC = [ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32")]


class NotSent(Exception):
    """The receiver gave no answer. The exception's argument is the error code for the delivery log."""


class Answer(NamedTuple):
    status: int
    # The seconds that the receiver asked us to wait, or 0.
    retry_after: float


def parse_target(url: str) -> Url:
    try:
        target = parse_url(url)
    except LocationParseError:
        raise NotSent("invalid_url") from None
    if target.scheme != "https" or not target.host or target.auth or target.port == 0:
        raise NotSent("invalid_url")
    return target


def resolve(host: str, port: int) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


def checked_addresses(host: str, port: int) -> list[str]:
    """Resolves the host name, and refuses it if any of its addresses is not allowed."""
    try:
        addresses = list(dict.fromkeys(resolve(host, port)))
    except (OSError, UnicodeError):
        raise NotSent("dns_failure") from None
    if not all(_is_allowed(ip_address(address)) for address in addresses):
        raise NotSent("address_refused")
    return addresses


def _is_allowed(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        # These forms reach the IPv4 address inside them.
        inner = (
            IPv4Address(address.packed[-4:])
            if address in _NAT64
            else address.ipv4_mapped or address.sixtofour
        )
        address = inner or address
    if any(address in network for network in settings.WEBHOOK_PRIVATE_NETWORKS):
        return True
    special = (
        address.is_multicast or address.is_reserved or any(address in network for network in _NOT_PUBLIC)
    )
    return (
        address.is_global and not special and not (isinstance(address, IPv6Address) and address.is_site_local)
    )


def post(url: str, body: bytes, headers: Mapping[str, str]) -> Answer:
    """Sends one request. The body of the answer is never read."""
    target, deadline = parse_target(url), time.monotonic() + TIMEOUT_SECONDS
    try:
        with closing(_connect(target, deadline)) as connection:
            return _exchange(connection, target, body, headers, deadline)
    except (ssl.SSLError, CertificateError):
        raise NotSent("tls_error") from None
    except (OSError, HTTPError, HTTPException):
        raise NotSent("timeout" if time.monotonic() >= deadline else "connection_failed") from None


def _connect(target: Url, deadline: float) -> HTTPSConnection:
    """Connects by address, so that no second lookup can swap it. The certificate must still name the host."""
    host, port = str(target.host).strip("[]"), target.port or 443
    addresses = checked_addresses(host, port)
    for tried, address in enumerate(addresses):
        share = _seconds_left(deadline) / (len(addresses) - tried)
        connection = HTTPSConnection(
            address, port, timeout=share, server_hostname=host, ssl_context=trusted_authorities()
        )
        # If this address cannot be reached, the next one is tried.
        with suppress(ConnectTimeoutError, NewConnectionError):
            connection.connect()
            return connection
    raise ConnectionError


def _exchange(
    connection: HTTPSConnection, target: Url, body: bytes, headers: Mapping[str, str], deadline: float
) -> Answer:
    # A socket's timeout starts again with each byte, so a timer closes the socket when the deadline passes.
    connection.timeout = _seconds_left(deadline)
    cut = threading.Timer(_seconds_left(deadline), _shut_down, [connection.sock])
    cut.start()
    try:
        connection.request(
            "POST", target.request_uri, body, {"host": str(target.netloc), **headers}, preload_content=False
        )
        with closing(connection.getresponse()) as response:
            # Headers that the timer cut short can still be parsed, so the deadline is checked again.
            _seconds_left(deadline)
            return Answer(response.status, _retry_after(response))
    finally:
        cut.cancel()


def _retry_after(response: BaseHTTPResponse) -> float:
    try:
        return Retry().get_retry_after(response) or 0
    except (InvalidHeader, ValueError):
        return 0


def _shut_down(open_socket: socket.socket) -> None:
    with suppress(OSError):
        socket.socket.shutdown(open_socket, socket.SHUT_RDWR)


def _seconds_left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


@cache
def trusted_authorities() -> ssl.SSLContext:
    """Trusts the system's certificate authorities, or those in `SSL_CERT_FILE`."""
    return ssl.create_default_context()
