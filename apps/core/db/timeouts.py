from django.db import connection

# Not every version of PostgreSQL has all of these.
_TIMEOUTS = [
    "statement_timeout",
    "lock_timeout",
    "idle_in_transaction_session_timeout",
    "transaction_timeout",
]


def lift_server_timeouts() -> None:
    """Lifts, until this transaction ends, the limits that are set on the role or the server.

    Operators size them for requests. A migration, a backup or a restore takes as long as the data needs.
    """
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = ANY(%s)", [_TIMEOUTS]
            )
