"""The inside of a spawner: forks sandboxes, and reports how each ended."""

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
from shardflow.execution.spawner import NUMBER, WITH_POLARS
from shardflow.startup import postpone_pandas

_MOST_DESCRIPTORS = 8


def main() -> NoReturn:
    postpone_pandas()
    control = socket.socket(fileno=0)
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    selector = selectors.SelectSelector()
    selector.register(control, selectors.EVENT_READ)
    selector.register(woken, selectors.EVENT_READ)
    reports: dict[int, int] = {}
    while control in selector.get_map() or reports:
        ready = [key.fileobj for key, _ in selector.select()]
        if woken in ready:
            woken.recv(4096)
            _report_ended(reports)
        if control not in ready:
            continue
        request, descriptors, _, _ = socket.recv_fds(control, 1, _MOST_DESCRIPTORS)
        if not request:
            selector.unregister(control)
        if request == WITH_POLARS:
            importlib.import_module("polars")
        if descriptors:
            report, *own = descriptors
            reports[_fork(report, own, [woken.fileno(), wake.fileno(), *reports.values()])] = report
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


def _report_ended(reports: dict[int, int]) -> None:
    while reports and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        report = reports.pop(ended[0])
        with suppress(BrokenPipeError):
            os.write(report, NUMBER.pack(os.waitstatus_to_exitcode(ended[1])))
        os.close(report)
