"""The web console for the people who work the review queue. It needs the extra `console`."""

from wfcore_adapters.console.access import User
from wfcore_adapters.console.app import create_app
from wfcore_adapters.console.local import serve

__all__ = ["User", "create_app", "serve"]
