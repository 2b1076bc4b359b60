"""Which runs a `run` command stands for."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod
from typing import Any

from shardflow.api.workflow import WorkflowSpec
from shardflow.errors import InputError, suggest
from shardflow.planning.references import called_workflows, input_datasets

MOST_RUNS = 10_000


def workflows_to_run(workflows: Mapping[str, WorkflowSpec], only: Sequence[str] = ()) -> list[str]:
    """In the order written, except that a dataset's writers come before its readers. Templates run only alone."""
    for name in only:
        if name not in workflows:
            raise InputError(f"unknown workflow '{name}': {suggest(name, workflows)}")
    calls = {name: called_workflows(spec, workflows.get) for name, spec in workflows.items()}
    called = {other for name, others in calls.items() for other in others if other != name}
    roots = [name for name in workflows if name not in called]
    chosen = list(only) or [name for name in roots if workflows[name].run_on_apply] or roots or list(workflows)
    writers = defaultdict(list)
    for name in chosen:
        for output in workflows[name].outputs.values():
            writers[output.dataset].append(name)
    sorter: TopologicalSorter[str] = TopologicalSorter({name: [] for name in chosen})
    for name in chosen:
        read = input_datasets(workflows[name], calls[name])
        sorter.add(name, *(writer for dataset in read for writer in writers[dataset] if writer != name))
    try:
        return list(sorter.static_order())
    except CycleError:
        return chosen


def parameter_sets(given: Mapping[str, Any], each: Mapping[str, str]) -> list[dict[str, Any]]:
    """One set for every combination of the `each` values."""
    for name in given.keys() & each.keys():
        raise InputError(f"parameter '{name}' is set by both -p and --each: keep one")
    choices = {name: _values(name, text) for name, text in each.items()}
    if prod(map(len, choices.values())) > MOST_RUNS:
        raise InputError(f"--each asks for over {MOST_RUNS:,} runs: narrow the ranges")
    return [{**given, **dict(zip(choices, values, strict=True))} for values in product(*choices.values())]


def _values(name: str, text: str) -> list[str]:
    first, dots, last = text.partition("..")
    if not dots or ("," in text and not re.match("-?[0-9]", text)):  # such as ../a,../b
        return text.split(",")
    try:
        if first.lstrip("-").isdigit() and not _is_compact_date(first):
            width = len(first) if first.startswith("0") else 0
            values = [str(n).zfill(width) for n in range(int(first), min(int(last), int(first) + MOST_RUNS) + 1)]
        else:
            start, days = date.fromisoformat(first), (date.fromisoformat(last) - date.fromisoformat(first)).days
            values = [(start + timedelta(n)).isoformat() for n in range(min(days, MOST_RUNS) + 1)]
            values = [day.replace("-", "") for day in values] if first.isdigit() else values
    except ValueError:
        values = []
    if not values:
        raise InputError(
            f"--each {name}={text}: write a rising range such as 1..10 or 2026-01-01..2026-01-31, or a,b,c"
        )
    return values


def _is_compact_date(text: str) -> bool:
    return re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])", text) is not None
