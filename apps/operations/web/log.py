"""Sends gunicorn's own lines through the JSON log, without the caller's address, path or headers."""

import logging
from typing import Any

from gunicorn.glogging import Logger

# gunicorn quotes the request after these words, so the rest of such a line is removed.
_OPENINGS = ("Invalid request", "Error handling request")


class ServerLogger(Logger):
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True
        self.error_log.addFilter(_cut_the_request_out)


def _cut_the_request_out(record: logging.LogRecord) -> bool:
    for opening in _OPENINGS:
        if str(record.msg).startswith(opening):
            record.msg, record.args = f"{opening}.", ()
    return True
