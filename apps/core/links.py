from django.conf import settings
from django.http import HttpRequest

DEFAULT_BIND = "127.0.0.1:8000"


def public_url(request: HttpRequest | None = None) -> str:
    """Where people and agents reach this console, with no slash at the end."""
    if settings.PUBLIC_URL:
        return settings.PUBLIC_URL
    return (
        f"{request.scheme}://{request.META.get('HTTP_HOST', DEFAULT_BIND)}"
        if request
        else f"http://{DEFAULT_BIND}"
    )
