from collections.abc import Iterable

class AppConfig:
    name: str
    label: str
    path: str
    def ready(self) -> None: ...

class _Apps:
    def check_models_ready(self) -> None: ...
    def get_app_configs(self) -> Iterable[AppConfig]: ...

apps: _Apps
