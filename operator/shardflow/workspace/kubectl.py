"""The cluster as kubectl sees it, so that contexts, credentials and plugins work exactly as the user's do."""

import json
import queue
import re
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from shardflow.errors import InputError, ShardflowError

_FORWARD_SECONDS = 30
_REOPEN_SECONDS = 0.2


class Forbidden(ShardflowError):
    """The user's roles do not allow it."""


@dataclass(frozen=True)
class Kubectl:
    flags: tuple[str, ...] = ()

    def __call__(self, *arguments: str, stdin: object = None) -> str:
        text = None if stdin is None else json.dumps(stdin, default=str)
        with self._started(arguments, stdin=subprocess.PIPE) as process:
            output, errors = process.communicate(text)
        if process.returncode:
            raise _explained(errors)
        return output

    def get(self, resource: str, name: str) -> dict[str, Any] | None:
        found = self("get", resource, "--ignore-not-found", "--output=json", "--", name)
        return json.loads(found) if found.strip() else None

    def items(self, resource: str, *flags: str) -> list[dict[str, Any]]:
        return list(json.loads(self("get", resource, "--output=json", *flags))["items"])

    def may(self, verb: str, resource: str) -> bool:
        with self._started(("auth", "can-i", verb, resource), stdin=subprocess.DEVNULL) as process:
            answer, errors = process.communicate()
        if not answer:
            raise _explained(errors)
        return not process.returncode

    def namespace(self) -> str:
        """Where kubectl would put an object, whether by a flag, its context or the pod that it runs in."""
        nothing = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "nothing"}}
        flags = ("--dry-run=client", "--validate=false", "--output=jsonpath={.metadata.namespace}")
        return self("create", "--filename=-", *flags, stdin=nothing)

    @contextmanager
    def watch(self, resource: str, name: str) -> Iterator["queue.Queue[dict[str, Any] | None]"]:
        """The resource each time it changes, then None when the watch ends."""
        updates: queue.Queue[dict[str, Any] | None] = queue.Queue()
        arguments = ("get", resource, "--watch", "--output=jsonpath={@}{'\\n'}", "--", name)
        with self._running(arguments) as process:

            def read() -> None:
                for line in process.stdout or ():
                    updates.put(json.loads(line))
                updates.put(None)

            threading.Thread(target=read, daemon=True).start()
            yield updates

    @contextmanager
    def forward(self, namespace: str, pod: str, port: int) -> Iterator[int]:
        """A loopback port that leads to the pod's. kubectl exits when any one connection breaks, so it is restarted."""
        lock, is_over = threading.Lock(), threading.Event()
        process, local = self._forwarding(namespace, pod, f":{port}")

        def keep_open() -> None:
            nonlocal process
            while process.wait() is not None and not is_over.wait(_REOPEN_SECONDS):
                with lock, suppress(ShardflowError):  # whoever uses the port reports an outage that lasts
                    if not is_over.is_set():
                        process = self._forwarding(namespace, pod, f"{local}:{port}")[0]

        threading.Thread(target=keep_open, daemon=True).start()
        try:
            yield local
        finally:
            is_over.set()
            with lock:
                process.kill()
                process.wait()

    def _forwarding(self, namespace: str, pod: str, ports: str) -> tuple["subprocess.Popen[str]", int]:
        arguments = ("port-forward", f"--namespace={namespace}", "--address=127.0.0.1", f"pod/{pod}", ports)
        process = self._detached((*arguments, f"--pod-running-timeout={_FORWARD_SECONDS}s"))
        assert process.stdout and process.stderr
        opened = re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())
        if not opened:
            raise _explained(process.communicate()[1])
        for stream in (process.stdout, process.stderr):  # it reports every connection, and would block on a full pipe
            threading.Thread(target=_discard, args=(stream,), daemon=True).start()
        return process, int(opened[1])

    def _detached(self, arguments: Sequence[str]) -> "subprocess.Popen[str]":
        """In a session of its own, so that it outlives a Ctrl-C for long enough to show the cancellation."""
        return self._started(arguments, stdin=subprocess.DEVNULL, start_new_session=True)

    @contextmanager
    def _running(self, arguments: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
        process = self._detached(arguments)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def _started(self, arguments: Sequence[str], **options: Any) -> "subprocess.Popen[str]":
        try:
            command = ["kubectl", *self.flags, *arguments]
            return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
        except FileNotFoundError:
            raise ShardflowError("kubectl is not on PATH: install it, or use `shardflow` for a local store") from None


def _discard(lines: Iterator[str]) -> None:
    for _ in lines:
        pass


def _explained(errors: str) -> ShardflowError:
    message = "\n".join(line for line in errors.strip().splitlines() if not re.match(r"[EWI]\d{4} ", line))
    if "doesn't have a resource type" in message or "no matches for kind" in message:
        return ShardflowError("Shardflow is not installed in this cluster: run `helm install shardflow helm/shardflow`")
    if " is forbidden: User " in message:
        return Forbidden(f"kubectl: {message}")
    return (InputError if re.search(r"invalid|BadRequest", message) else ShardflowError)(f"kubectl: {message}")
