"""Peers and MinIO report home unless told not to. Where loopback is the only network, they cannot."""

import os
import shutil
import sys

import psutil


def has_route_out() -> bool:
    return any(card.isup and "loopback" not in card.flags for card in psutil.net_if_stats().values())


def leave_the_network() -> None:
    """Starts this command again in a network namespace of its own, unless it has no route out already."""
    if not has_route_out():
        return
    if not (shutil.which("unshare") and shutil.which("ip")):
        raise SystemExit("this needs a machine with no network, or Linux's `unshare` and `ip` to make one")
    user = ["--map-root-user"] if os.geteuid() else []
    os.execvp(
        "unshare", ["unshare", "--net", *user, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *sys.orig_argv]
    )
