"""What the service in this process and the client of a remote one have in common."""

import os
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

from shardflow.api.lifecycle import CREATE
from shardflow.lifecycle.access import NODE_VARIABLE
from shardflow.lifecycle.messages import Event, Page, Publication, Selection


class Publisher(ABC):
    def __init__(self, node: str | None) -> None:
        self.node = node or os.environ.get(NODE_VARIABLE) or socket.gethostname()

    def create(self, model: str, item: str, attributes: dict[str, Any] | None = None, id: str | None = None) -> Event:
        """Starts an item's life cycle, with replica 1 on Created."""
        return self.publish(model, item, CREATE, attributes=attributes, id=id)

    def publish(
        self,
        model: str,
        item: str,
        transition: str,
        replica: int | None = None,
        attributes: dict[str, Any] | None = None,
        compose_as: str | None = None,
        id: str | None = None,
    ) -> Event:
        """Fires a transition, or raises Refused. The event's transition differs if a limit diverted it."""
        publication = Publication(
            model=model, item=item, transition=transition, replica=replica, attributes=attributes, composeAs=compose_as
        )
        publication["id"] = id
        return self._publish_one(publication)

    @abstractmethod
    def _publish_one(self, publication: Publication) -> Event: ...

    @abstractmethod
    def publish_batch(self, publications: list[Publication]) -> list[int]:
        """Fires all of them in order or, raising Refused, none. Returns their sequences."""

    @abstractmethod
    def follow(self, after: int | None, selections: list[Selection], stop: threading.Event) -> Iterator[Page]:
        """The log from `after` on, as it grows, until `stop` is set. While nothing happens, pages are empty."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
