from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest
from django.urls import get_script_prefix

DEFAULT_BIND = "127.0.0.1:8000"
_SERVED_AT = "served-at"


def public_url(request: HttpRequest | None = None) -> str:
    """Returns where people and agents reach this console, with no slash at the end."""
    if settings.PUBLIC_URL:
        return settings.PUBLIC_URL
    if request:
        return f"{request.scheme}://{request.META.get('HTTP_HOST', DEFAULT_BIND)}"
    return cache.get(_SERVED_AT, f"http://{DEFAULT_BIND}")


def public_link(reversed_path: str, request: HttpRequest | None = None) -> str:
    """Makes a path from `reverse` absolute. That path has the public URL's prefix in some threads and not in others."""
    return f"{public_url(request)}/{reversed_path.removeprefix(get_script_prefix())}"


def remember_served_at(url: str) -> None:
    """Tells workers and commands, which have no request to read it from, the address that the server bound."""
    if cache.get(_SERVED_AT) != url:
        cache.set(_SERVED_AT, url, timeout=None)
