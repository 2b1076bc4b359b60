"""What tests of every package share."""

import os

import pytest


def missing(part):
    """Skips a test that needs `part`, except in CI, where every part must be there."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{part} is missing")
    pytest.skip(f"{part} is missing")
