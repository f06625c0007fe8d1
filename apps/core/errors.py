"""The refusals that services raise, and that pages and the API render. They name fields, never their values."""

from typing import Any

import msgspec


class Problem(Exception):
    status = 500
    code = "internal_error"

    def __init__(
        self, detail: object = "", *, code: str = "", retry_after: int | None = None, **members: Any
    ) -> None:
        super().__init__(str(detail))
        self.detail = str(detail)
        self.code = code or self.code
        self.retry_after = retry_after
        self.members = members


class Unauthenticated(Problem):
    status, code = 401, "unauthenticated"


class Forbidden(Problem):
    status, code = 403, "forbidden"


class NotFound(Problem):
    status, code = 404, "not_found"


class MethodNotAllowed(Problem):
    status, code = 405, "method_not_allowed"


class Conflict(Problem):
    status, code = 409, "conflict"


class TooLarge(Problem):
    status, code = 413, "too_large"


class Invalid(Problem):
    status, code = 422, "invalid_input"

    def __init__(self, field: str, cause: object, *, code: str = "", **members: Any) -> None:
        super().__init__(f"{field}: {cause}" if field else cause, code=code, **members)
        self.field = field
        self.cause = str(cause)


class RateLimited(Problem):
    status, code = 429, "rate_limited"


class Unavailable(Problem):
    status, code = 503, "unavailable"


class ItemError(msgspec.Struct):
    """One refused item of a batch whose other items were taken."""

    index: int
    code: str
    detail: str
