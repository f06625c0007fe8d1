import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

current_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    """Writes one JSON object a line. It logs an exception's type and frames, but not its message, which may
    quote data.
    """

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": self._message(record),
        }
        if request_id := current_request_id.get():
            line["request_id"] = request_id
        if record.exc_info and record.exc_info[0]:
            line["exception"] = record.exc_info[0].__qualname__
            line["frames"] = [
                f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}:{number}"
                for frame, number in traceback.walk_tb(record.exc_info[2])
            ]
        return json.dumps(line)

    def _message(self, record: logging.LogRecord) -> str:
        # Django quotes the request's path, which can hold an invitation token; Celery quotes the exception.
        if request := getattr(record, "request", None):
            route = getattr(getattr(request, "resolver_match", None), "route", "an unknown route")
            return f"Answered {getattr(record, 'status_code', 'an error')} on {route}"
        if record.name == "celery.app.trace" and isinstance(record.args, dict):
            return f"Task {record.args.get('name')} {record.args.get('description', 'ended')}"
        return record.getMessage()
