"""What an upsert asks of Airbyte's two APIs."""

from abc import ABC, abstractmethod

from dagship.delivery.airbyte.client import Client
from dagship.delivery.airbyte.wanted import Json, Wanted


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
    def create(self, body: Json) -> str:
        """One attempt: the API has no idempotency key."""

    @abstractmethod
    def update(self, live: Json, patch: Json) -> None: ...

    def complete(self, wanted: Wanted, body: Json) -> Json:
        """Add what the API needs in a request and the file may leave out."""
        return body
