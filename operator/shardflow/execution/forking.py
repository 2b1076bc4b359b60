"""The inside of a spawner: forks sandboxes, reports how each ended, and ends those whose owner is gone."""

import gc
import importlib
import os
import selectors
import signal
import socket
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from shardflow.execution import sandboxed
from shardflow.execution.spawner import NUMBER, REQUEST
from shardflow.startup import postpone_pandas

_MOST_DESCRIPTORS = 8


def main() -> NoReturn:
    postpone_pandas()
    control = socket.socket(fileno=0)
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    selector = selectors.PollSelector()
    selector.register(control, selectors.EVENT_READ)
    selector.register(woken, selectors.EVENT_READ)
    reports: dict[int, int] = {}
    while control in selector.get_map() or reports:
        ready = [key.fileobj for key, _ in selector.select()]
        # A sandbox cannot watch for this itself: users' code may hold the interpreter's lock for good.
        for child in [child for child, report in reports.items() if report in ready]:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child, signal.SIGKILL)
            _forget(reports.pop(child), selector)
        if woken in ready:
            woken.recv(4096)
            _report_ended(reports, selector)
        if control not in ready:
            continue
        request, descriptors, _, _ = socket.recv_fds(control, REQUEST.size, _MOST_DESCRIPTORS)
        if not request:
            selector.unregister(control)
            continue
        has_python, threads = REQUEST.unpack(request)
        os.environ.setdefault("POLARS_MAX_THREADS", str(threads))
        if has_python:
            importlib.import_module("polars")
        if descriptors:
            report, *own = descriptors
            reports[_fork(report, own, [woken.fileno(), wake.fileno(), *reports.values()])] = report
            selector.register(report, selectors.EVENT_READ)
    os._exit(0)


def _fork(report: int, own: Sequence[int], foreign: Sequence[int]) -> int:
    gc.freeze()  # so that collections in a sandbox leave the shared pages shared
    if child := os.fork():
        for descriptor in own:
            os.close(descriptor)
        return child
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        os.write(report, NUMBER.pack(os.getpid()))
        for descriptor in (report, *foreign):
            os.close(descriptor)
        if generator := sys.modules.get("numpy.random"):
            generator.seed()  # or every sandbox would draw the same numbers
        sandboxed.main(*own)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _report_ended(reports: dict[int, int], selector: selectors.BaseSelector) -> None:
    with suppress(ChildProcessError):  # none is left
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if report := reports.pop(ended[0], None):
                with suppress(ConnectionError):
                    os.write(report, NUMBER.pack(os.waitstatus_to_exitcode(ended[1])))
                _forget(report, selector)


def _forget(report: int, selector: selectors.BaseSelector) -> None:
    selector.unregister(report)
    os.close(report)
