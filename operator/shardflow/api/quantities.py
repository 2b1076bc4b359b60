"""Sizes and durations as people write them in manifests."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

_NUMBER = r"\d{1,18}(?:\.\d{1,9})?"
_BYTES = {"": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("i", 1024))
}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
# More means "no limit", and would overflow a date, a wait or a 64-bit count.
_LONGEST_SECONDS = 200 * 365 * 86400
_MOST_BYTES = 1 << 56
_DURATION_TERM = rf"({_NUMBER})(ms|s|m|h|d)"


def size_in_bytes(size: str | int) -> int:
    match = re.fullmatch(rf"({_NUMBER}) ?([kmgt]i?)?b?", str(size).lower(), re.ASCII)
    if not match or (count := int(Decimal(match[1]) * _BYTES[match[2] or ""])) < 1:
        raise ValueError(f"'{size}' is not a size: write one like 512Ki, 64Mi or 2Gi")
    return min(count, _MOST_BYTES)


def duration_in_seconds(duration: str) -> float:
    if not re.fullmatch(f"(?:{_DURATION_TERM}){{1,5}}", duration, re.ASCII):
        raise ValueError(f"'{duration}' is not a duration: write one like 30s, 10m, 1h30m or 7d")
    terms = re.findall(_DURATION_TERM, duration)
    return min(sum(float(count) * _SECONDS[unit] for count, unit in terms), _LONGEST_SECONDS)


def format_size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def _checked_size(size: str | int) -> str | int:
    size_in_bytes(size)
    return size


def _checked_duration(duration: str) -> str:
    duration_in_seconds(duration)
    return duration


def _as_text(given: object) -> object:
    """A bare number is then told that it lacks a unit, rather than quotes."""
    return str(given) if isinstance(given, int | float) else given


Size = Annotated[int | str, AfterValidator(_checked_size)]
Duration = Annotated[str, BeforeValidator(_as_text), AfterValidator(_checked_duration)]
