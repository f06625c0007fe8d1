from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def in_chunks(items: Iterable[T], size: int = 2000) -> Iterator[list[T]]:
    """Splits `items` into lists of at most `size`. The default fits the parameters of one query."""
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def in_weighed_chunks(
    items: Iterable[T], weight_of: Callable[[T], int], *, size: int, weight: int
) -> Iterator[list[T]]:
    """Like `in_chunks`, but a list also ends with the item that brings it to `weight`."""
    chunk: list[T] = []
    total = 0
    for item in items:
        chunk.append(item)
        total += weight_of(item)
        if len(chunk) == size or total >= weight:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk
