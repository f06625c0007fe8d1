"""The answer of the routes that can search by text."""

from typing import Any, Generic, TypeVar

from msgspec import UNSET, Struct, UnsetType

from apps.search.results import Results

T = TypeVar("T")


class SearchListing(Struct, Generic[T]):
    items: list[T]
    next_cursor: str | None
    # The rest come only with `text`. When `cut_short` is true, time ran out before the page was full, and
    # `next_cursor` goes on with what is older.
    cut_short: bool | UnsetType = UNSET
    # Turns and messages that might have matched, and cannot be read.
    damaged: list[str] | UnsetType = UNSET
    # Some tool arguments wait for the second masking pass, and were not searched.
    arguments_withheld: bool | UnsetType = UNSET


def listing_of(results: Results[Any], items: list[T]) -> SearchListing[T]:
    return SearchListing(
        items, results.next_cursor, results.cut_short, results.damaged, results.arguments_withheld
    )
