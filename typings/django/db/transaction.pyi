from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

_View = TypeVar("_View", bound=Callable[..., object])

def non_atomic_requests(using: str) -> Callable[[_View], _View]: ...
def atomic(using: str) -> AbstractContextManager[None, None]: ...
