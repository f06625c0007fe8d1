"""Stands between gunicorn's event loop and Django.

The loop does all the waiting on the network. Django runs in a few long-lived threads, which keep their database
connections. Django's own ASGI handler would start a thread, and so a connection, for each request.
"""

import asyncio
import io
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from django.conf import settings

from apps.operations.web.lanes import Lane
from apps.operations.web.uploads import Cut, Receive, Uploads

Message = dict[str, Any]
Send = Callable[[Message], Awaitable[None]]

# An answer up to this size is handed to the loop whole, so a slow reader of it occupies no thread.
_BUFFERED_BYTES = 2**20
READER_STALL_SECONDS = 30
_INTAKE_PATHS = frozenset(
    {
        *("/v1/turns", "/v1/batch", "/v1/context", "/v1/sdk/profile", "/readyz"),
        *("/v1/history/search", "/v1/history/timeline", "/v1/history/open", "/v1/subject-tokens", "/mcp"),
        *("/v1/traces", "/v1/logs", "/v1/otel/v1/traces", "/v1/otel/v1/logs"),
    }
)


class Front:
    def __init__(self, application: Callable[..., Any]) -> None:
        self._application, self._uploads = application, Uploads()
        # Each kind of request has threads of its own, so that none can keep another from being answered.
        self._health, self._intake, self._rest = (
            Lane("health", 1, 8),
            Lane("intake", 4, 8),
            Lane("web", 4, 60),
        )

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        try:
            body = await self._uploads.receive(receive)
        except Cut as cut:
            await _send_all(send, _refusal(cut))
            return
        path, loop = _own_path(scope), asyncio.get_running_loop()
        lane = self._intake if path in _INTAKE_PATHS else self._health if path == "/healthz" else self._rest

        request = asyncio.current_task()

        def send_now(messages: list[Message]) -> None:
            # gunicorn cancels the request soon after its caller has left. The rest need not be made.
            if request and request.done():
                raise TimeoutError
            asyncio.run_coroutine_threadsafe(_send_all(send, messages), loop).result()

        try:
            # A reader that stalls is disconnected, which ends an unfinished answer without marking it complete.
            with suppress(TimeoutError):
                rest = await lane.run(partial(self._answer, _environ(scope, body), send_now))
                await _send_all(send, rest)
        finally:
            self._uploads.release(body)

    def _answer(self, environ: dict[str, Any], send_now: Callable[[list[Message]], None]) -> list[Message]:
        """Runs in a thread, and returns the messages that are still to be sent."""
        messages: list[Message] = []

        def start_response(status: str, headers: Iterable[tuple[str, str]]) -> None:
            encoded = [(name.encode("latin-1"), value.strip().encode("latin-1")) for name, value in headers]
            messages.append({"type": "http.response.start", "status": int(status[:3]), "headers": encoded})

        response = self._application(environ, start_response)
        pending = bytearray()
        try:
            for chunk in response:
                if len(pending) >= _BUFFERED_BYTES:
                    send_now(
                        [*messages, {"type": "http.response.body", "body": bytes(pending), "more_body": True}]
                    )
                    messages.clear()
                    pending.clear()
                pending += chunk
        finally:
            response.close()
            # The request's objects refer to each other, so its body would stay until a garbage collection.
            environ["wsgi.input"].close()
        return [*messages, {"type": "http.response.body", "body": bytes(pending)}]


async def _send_all(send: Send, messages: Iterable[Message]) -> None:
    async with asyncio.timeout(READER_STALL_SECONDS):
        for message in messages:
            await send(message)


def _refusal(cut: Cut) -> list[Message]:
    text = cut.reason.encode()
    headers = [(b"content-length", b"%d" % len(text)), (b"retry-after", b"2"), (b"connection", b"close")]
    return [
        {
            "type": "http.response.start",
            "status": cut.status,
            "headers": [(b"content-type", b"text/plain"), *headers],
        },
        {"type": "http.response.body", "body": text},
    ]


def _own_path(scope: Message) -> str:
    """Returns the path without the public URL's prefix, which the proxy may or may not have removed."""
    path: str = scope["path"]
    if f"{path}/".startswith(f"{settings.PATH_PREFIX}/"):
        return path.removeprefix(settings.PATH_PREFIX) or "/"
    return path


def _environ(scope: Message, body: io.BytesIO) -> dict[str, Any]:
    environ: dict[str, Any] = {}
    for raw_name, raw_value in scope["headers"]:
        # With an underscore, a caller could pass a header off as one that the proxy set.
        if b"_" not in raw_name:
            name, value = (
                "HTTP_" + raw_name.decode("latin-1").upper().replace("-", "_"),
                raw_value.decode("latin-1"),
            )
            separator = "; " if name == "HTTP_COOKIE" else ","
            environ[name] = environ[name] + separator + value if name in environ else value
    host, port = scope["server"]
    return environ | {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": _own_path(scope).encode().decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "CONTENT_TYPE": environ.get("HTTP_CONTENT_TYPE", ""),
        "CONTENT_LENGTH": str(body.getbuffer().nbytes),
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "REMOTE_ADDR": scope["client"][0] if scope["client"] else "",
        "wsgi.input": body,
        "wsgi.errors": sys.stderr,
        "wsgi.url_scheme": scope["scheme"],
    }
