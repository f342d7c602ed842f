from collections.abc import Callable

class _Signal:
    def connect(self, receiver: Callable[..., object], sender: object) -> None: ...

post_migrate: _Signal
