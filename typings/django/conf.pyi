class _Settings:
    DATABASES: dict[str, object]
    LOGIN_URL: str

settings: _Settings
