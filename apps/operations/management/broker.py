"""Checks at start that REDIS_URL can work, because Celery would retry a hopeless connection for ever."""

import ssl

from django.core.management import CommandError
from redis import AuthenticationError, RedisError

from niadra_console.celery import app

_PATIENCE = {"socket_connect_timeout": 3, "socket_timeout": 3}


def refuse_unusable_broker() -> None:
    """A Redis that is merely down is let through, and the jobs wait for it."""
    try:
        with app.connection_for_write(transport_options=_PATIENCE) as broker:
            broker.channel()
    except AuthenticationError:
        raise CommandError("Redis refused the user name or password in REDIS_URL.") from None
    except RedisError as error:
        if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
            raise CommandError(
                f"The certificate of the server in REDIS_URL is not trusted ({cause.verify_message}). "
                "Use the host name that it was issued for. If a private authority issued it, add "
                "?ssl_ca_certs=/path/to/authority.pem to the URL."
            ) from None
        if isinstance(cause, FileNotFoundError | PermissionError) and broker.ssl:
            raise CommandError(f"Cannot read a certificate file in REDIS_URL: {cause.strerror}.") from None
    except (KeyError, TypeError, ValueError):
        # The library's own message may quote a part of the password.
        raise CommandError(
            "REDIS_URL is not valid. Its form is redis://:PASSWORD@HOST:PORT/NUMBER, with any of : / ? # [ ] @ in "
            "the password percent-encoded. Only rediss:// takes options that start with ssl_."
        ) from None
