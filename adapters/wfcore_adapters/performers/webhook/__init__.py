"""Performs `webhook` tasks."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from wfcore import CallWebhook, Limits, Outcome
from wfcore.values.limits import DEFAULT_LIMITS
from wfcore_adapters.performers.addresses import AddressGuard
from wfcore_adapters.performers.credentials import Secrets
from wfcore_adapters.performers.network import Network
from wfcore_adapters.performers.results import outcome_of_error
from wfcore_adapters.performers.webhook.request import build_request

if TYPE_CHECKING:
    from wfcore_adapters.performers.webhook.client import HttpClient


class WebhookPerformer:
    """Settings are looked up at each call. Raises `ConfigurationError` for a malformed `allow_hosts`."""

    def __init__(
        self,
        settings: Mapping[str, str],
        allow_hosts: Sequence[str] = (),
        limits: Limits = DEFAULT_LIMITS,
        network: Network | None = None,
    ) -> None:
        self._settings = settings
        self._guard = AddressGuard(allow_hosts)
        self._limits = limits
        self._network = network or Network()
        self._client: HttpClient | None = None

    def __call__(self, call: CallWebhook) -> Outcome:
        deadline = time.monotonic() + call.timeout.total_seconds()
        secrets = Secrets()
        try:
            request = build_request(call, self._settings, secrets, time.time())
            outcome = self._http().send(call, request, secrets, deadline)
        except Exception as error:  # `send` answers for all that happens once a byte is out.
            outcome = outcome_of_error(call.id, error)
        return secrets.keep_out_of(outcome)

    def close(self) -> None:
        """Closes idle connections. A later call opens new ones."""
        if self._client is not None:
            self._client.close()

    def _http(self) -> "HttpClient":
        if self._client is None:
            from wfcore_adapters.performers.webhook.client import HttpClient

            # Another thread may have got here first while this one was importing.
            self._client = self._client or HttpClient(self._guard, self._limits, self._network)
        return self._client
