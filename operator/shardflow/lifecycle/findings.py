"""A verdict in words, for `lifecycle check` and for the resource's conditions."""

from typing import NamedTuple

from shardflow.lifecycle.verify import Verdict

_MOST_NAMES = 40


class Finding(NamedTuple):
    name: str
    """Serves as the type of a condition."""
    holds: bool | None
    message: str
    is_fault_otherwise: bool
    """A sound life cycle may well be unbounded, and one that ends is not live."""


def findings(verdict: Verdict, can_terminate: bool = True) -> list[Finding]:
    dead = verdict.dead_transitions
    found = [
        _finding(
            "Bounded",
            verdict.bounded,
            f"it is bounded, with {verdict.states or 0:,} markings and {verdict.edges or 0:,} edges",
            f"it is unbounded, as replication is: {_listed(verdict.growing_places)} can gain any number of tokens",
            "it is bounded",
            is_fault_otherwise=False,
        ),
        _finding(
            "DeadlockFree",
            None if verdict.deadlock is None else not verdict.deadlock,
            "it has no deadlock",
            f"it can deadlock: nothing is enabled {_after(verdict.deadlock_trace)}",
            "it can deadlock",
        ),
        _finding(
            "NoDeadTransitions",
            None if dead is None else not dead,
            "every transition can fire",
            f"these transitions can never fire: {_listed(dead or [])}",
            "every transition can fire",
        ),
        _finding(
            "Live",
            verdict.live,
            "it is live: every transition can always fire again",
            "it is not live: some transition can become impossible for good"
            + ", as when it terminates" * can_terminate,
            "it is live",
            is_fault_otherwise=False,
        ),
    ]
    ending = _finding(
        "Terminable",
        verdict.terminable,
        "Terminated can always be reached",
        f"Terminated cannot be reached {_after(verdict.unterminable_trace)}",
        "Terminated can always be reached",
    )
    return [*found, ending] if can_terminate else found


def _finding(
    name: str, holds: bool | None, yes: str, no: str, question: str, is_fault_otherwise: bool = True
) -> Finding:
    message = f"undecided within the limits: whether {question}" if holds is None else yes if holds else no
    return Finding(name, holds, message, is_fault_otherwise)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + (
        f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    )


def _after(trace: list[str] | None) -> str:
    return f"after {_listed(trace)}" if trace else "from the start"
