"""RFC 8785 by the plain library. The offline verifier uses this, so that an auditor has little to read."""

from typing import Any

import rfc8785

_EXACT_INTEGERS = 2**53 - 1


def reference_canonical(value: Any) -> bytes:
    return rfc8785.dumps(_with_doubles(value))


def _with_doubles(value: Any) -> Any:
    """Senders hash a huge integer as the double that JSON makes of it; `rfc8785` would raise."""
    if isinstance(value, dict):
        return {key: _with_doubles(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_doubles(item) for item in value]
    if isinstance(value, int) and abs(value) > _EXACT_INTEGERS:
        return float(value)
    return value
