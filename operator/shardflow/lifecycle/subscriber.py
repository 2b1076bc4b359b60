"""Handlers written in Python, which run in the subscriber's own process."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from shardflow.api.lifecycle import CREATE
from shardflow.errors import InputError, suggest
from shardflow.lifecycle.client import Lifecycles
from shardflow.lifecycle.handlers import backoff_seconds, describe
from shardflow.lifecycle.messages import Event, Selection, Snapshot
from shardflow.lifecycle.service import HEARTBEAT_SECONDS

CodeHandler = Callable[[Event, Snapshot, bool], object]
"""Gets the event, the item's life cycle as it is now, and whether the event was published on this node."""
H = TypeVar("H", bound=CodeHandler)


@dataclass(frozen=True)
class _Registered:
    selection: Selection
    function: CodeHandler
    name: str
    retries: int
    backoff: float


class _Stopped(Exception):
    pass


def check_selection(lifecycles: Lifecycles, selection: Selection) -> None:
    """A misspelt name would otherwise wait in silence."""
    if selection.model:
        known = [CREATE, *(transition.name for transition in lifecycles.model(selection.model).transitions)]
        if (name := selection.transition) and name not in known:
            raise InputError(f"model '{selection.model}' has no transition '{name}': {suggest(name, known)}")


class Subscriber:
    """Calls its handlers one at a time, in log order, at least once. Run one process for each name."""

    def __init__(self, lifecycles: Lifecycles, name: str, replay: bool = False) -> None:
        """The cursor is kept under `name`. The first time, it starts now or, with `replay`, at the oldest event."""
        self.lifecycles = lifecycles
        self.name = name
        self._cursor = self._saved = lifecycles.subscribe(name, replay)
        self._handlers: list[_Registered] = []
        self._stop = threading.Event()

    def on(
        self, model: str, transition: str | None = None, item: str | None = None, retries: int = 5, backoff: float = 1
    ) -> Callable[[H], H]:
        """Registers a handler for one transition of any item, any transition of one item, or both or neither."""
        check_selection(self.lifecycles, selection := Selection(model=model, transition=transition, item=item))

        def register(function: H) -> H:
            name = getattr(function, "__name__", type(function).__name__)
            self._handlers.append(_Registered(selection, function, name, retries, backoff))
            return function

        return register

    def stop(self) -> None:
        """Makes `run` return after the event in hand. A handler or another thread may call it."""
        self._stop.set()

    def run(self, follow: bool = True) -> None:
        """Handles events as they come or, without `follow`, until none is left."""
        if not self._handlers:
            raise InputError(f"subscriber '{self.name}' has no handler: register one with @subscriber.on(MODEL)")
        selections = [handler.selection for handler in self._handlers]
        upkeep_at = 0.0
        try:
            for page in self.lifecycles.follow(self._cursor, selections, self._stop):
                if time.monotonic() >= upkeep_at:
                    self._save()
                    self._retry_letters()
                    upkeep_at = time.monotonic() + HEARTBEAT_SECONDS
                for event in page.events:
                    self._handle(event, None)
                    self._cursor = event.sequence
                self._cursor = page.cursor
                if page.events:
                    self._save()
                if not page.more and not follow and self.lifecycles.status().head <= page.cursor:
                    break
        except _Stopped:
            pass
        finally:
            self._stop.clear()
            self._save()

    def _save(self) -> None:
        if self._saved != self._cursor:
            self.lifecycles.acknowledge(self.name, self._cursor)
            self._saved = self._cursor

    def _retry_letters(self) -> None:
        for letter in self.lifecycles.dead_letters(retrying_for=self.name):
            assert letter.event
            self._handle(letter.event, letter.handler)
            self.lifecycles.discard(letter.id)

    def _handle(self, event: Event, resume_at: str | None) -> None:
        if self._stop.is_set():
            raise _Stopped
        fitting = [handler for handler in self._handlers if handler.selection.matches(event)]
        start = next((index for index, handler in enumerate(fitting) if handler.name == resume_at), 0)
        for handler in fitting[start:]:
            if failure := self._try(handler, event):
                self.lifecycles.bury(self.name, handler.name, event, failure)
                return

    def _try(self, handler: _Registered, event: Event) -> str | None:
        tries = 0
        while True:
            try:
                life_cycle = self.lifecycles.show(event.model, event.item)
                handler.function(event, life_cycle, event.node == self.lifecycles.node)
                return None
            except Exception as error:
                tries += 1
                if tries > handler.retries:
                    return describe(error)
            if self._stop.wait(backoff_seconds(handler.backoff, tries)):
                raise _Stopped
