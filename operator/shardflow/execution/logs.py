"""What tasks print, kept in the store with secrets masked, so that it outlives their pods."""

import json
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shardflow.api.runs import Failure
from shardflow.store.objects import Store

MASK = "***"
_KEPT_AT_EACH_END = 512 << 10
_SAVE_EVERY_SECONDS = 3
_TAIL_LINES = 20


@dataclass(frozen=True)
class LogEntry:
    task: str
    started_at: float
    text: str


class TaskLog:
    """The output of one try of one partition. Of a long one, the start and the end are kept."""

    def __init__(self, store: Store, folder: str, task: str, hidden: Sequence[str] = ()) -> None:
        self._store, self._task, self._hidden = store, task, hidden
        self._key = f"{folder}/{secrets.token_hex(8)}.json"
        self._started_at = self._saved_at = time.time()
        self._content = bytearray()
        self._dropped = 0
        self._is_saved = True

    def write(self, output: bytes) -> None:
        self._content += output
        self._is_saved &= not output
        if (excess := len(self._content) - 2 * _KEPT_AT_EACH_END) > 0:
            del self._content[_KEPT_AT_EACH_END : _KEPT_AT_EACH_END + excess]
            self._dropped += excess
        if time.time() > self._saved_at + _SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        if not self._is_saved:
            entry = {"format": 1, "task": self._task, "startedAt": self._started_at, "text": self._text()}
            self._store.put(self._key, json.dumps(entry).encode())
        self._is_saved, self._saved_at = True, time.time()

    def explain(self, failure: Failure) -> Failure:
        """Logs the failure, and returns it masked. Without a traceback, the last lines printed stand in for one."""
        tail = "\n".join(self._text().splitlines()[-_TAIL_LINES:])
        self.write(
            f"{failure.traceback or ''}{'' if failure.traceback else failure.summary()}\n".encode(errors="replace")
        )
        texts = {"message": failure.message, "key": failure.key, "traceback": failure.traceback or tail or None}
        return failure.model_copy(update={name: text and masked(text, self._hidden) for name, text in texts.items()})

    def _text(self) -> str:
        gap = f"\n… {self._dropped} bytes left out …\n".encode() if self._dropped else b""
        content = self._content[:_KEPT_AT_EACH_END] + gap + self._content[_KEPT_AT_EACH_END:]
        return masked(content.decode(errors="replace"), self._hidden)


def masked(text: str, hidden: Iterable[str]) -> str:
    """Also hides a secret as Python's repr spells it, and each line of a long one."""
    forms = {form.strip() for value in hidden for form in (value, repr(value)[1:-1], *_long_lines(value))}
    for form in sorted(filter(None, forms), key=len, reverse=True):
        text = text.replace(form, MASK)
    return text


def _long_lines(value: str) -> list[str]:
    return [line for line in value.splitlines() if len(line.strip()) >= 8]


def read_logs(store: Store, folder: str) -> list[LogEntry]:
    stored = (json.loads(store.get(entry.key)) for entry in store.entries(folder))
    return sorted(
        (LogEntry(each["task"], each["startedAt"], each["text"]) for each in stored), key=lambda e: e.started_at
    )
