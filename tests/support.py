"""What tests of every package share."""

import os
import time

import pytest


def missing(part):
    """Skips a test that needs `part`, except in CI, where every part must be there."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{part} is missing")
    pytest.skip(f"{part} is missing")


def wait_until(probe, timeout=60, pause=0.05, about=lambda: ""):
    """The first true value of `probe`. `about` describes the state in which the wait was given up."""
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still not there after {timeout}s: {about()}"
        time.sleep(pause)
    return found
