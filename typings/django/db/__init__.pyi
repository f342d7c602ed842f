from typing import Any

class _Connections:
    settings: dict[str, dict[str, Any]]
    def __getitem__(self, alias: str) -> Any: ...
    def close_all(self) -> None: ...

connections: _Connections
