from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def in_chunks(items: Iterable[T], size: int = 2000) -> Iterator[list[T]]:
    """Splits `items` into lists of at most `size`. The default fits the parameters of one query."""
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
