"""Lists that come a page at a time."""

from collections.abc import Iterable
from typing import TypeVar

from wfcore_adapters.api.arguments import count
from wfcore_adapters.errors import InvalidInput
from wfcore_adapters.runtime.rows import is_storable

T = TypeVar("T")


class Page(list[T]):
    """Pass `next` as `after` for the following page. It is None on the last."""

    def __init__(self, items: Iterable[T] = (), next: str | None = None) -> None:
        super().__init__(items)
        self.next = next


def one_more(limit: int | None, after: str | None) -> int | None:
    """How many rows to ask for, so as to know whether a page follows."""
    count(limit, "limit")
    if after is not None and not is_storable(after):
        raise InvalidInput("after must be the `next` of an earlier page")
    return None if limit is None else limit + 1
