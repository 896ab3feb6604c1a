"""What an upsert asks of Airbyte's two APIs."""

from abc import ABC, abstractmethod

from dagship.delivery.airbyte.client import Client
from dagship.delivery.airbyte.meaning import Json
from dagship.delivery.airbyte.wanted import Wanted


class Api(ABC):
    # The field that holds a connection's streams.
    catalog: str

    def __init__(self, client: Client) -> None:
        self.client = client

    @abstractmethod
    def workspaces(self) -> list[Json]: ...

    @abstractmethod
    def connections(self, workspace: str) -> list[Json]: ...

    @abstractmethod
    def translate(self, wanted: Wanted, live: Json | None) -> Json:
        """The fields that the file states, as this API names them."""

    @abstractmethod
    def create(self, body: Json) -> Json:
        """Send one request and never repeat it: the API has no idempotency key, so a retry could create a second."""

    @abstractmethod
    def update(self, live: Json, patch: Json) -> None: ...

    @abstractmethod
    def complete(self, wanted: Wanted, body: Json, live: Json | None) -> Json:
        """Add what the API needs in a request, and remove what it lists but refuses to be sent."""
