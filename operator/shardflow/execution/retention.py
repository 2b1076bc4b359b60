"""Forgetting old runs, and the intermediate results that no kept run can use."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from shardflow.api.quantities import duration_in_seconds
from shardflow.api.runs import ENDED, RunReport, RunRequest
from shardflow.api.workflow import History
from shardflow.execution.journal import RUNS, Inputs, Journal, Uses, all_histories, history
from shardflow.execution.records import RESULTS, SHARED, Record, keys_of
from shardflow.store.objects import Store

RUNS_WITH_REUSABLE_RESULTS = 3

Runs = Sequence[tuple[Journal, RunReport]]


def prune(latest: Journal, policy: History) -> None:
    store = latest.store
    listed = store.folders(f"{RESULTS}/{latest.name}")  # first, so that a run which starts meanwhile is among `runs`
    runs = history(store, latest.name, latest.root)
    expired = expired_runs([report for _, report in runs], policy, datetime.now(UTC))
    for journal, _ in runs:
        if journal.run in expired:
            store.delete_under(journal.folder)
    if latest.root != RUNS:
        return
    kept = [(journal, report) for journal, report in runs if journal.run not in expired]
    needed = {name for journal, inputs in resumable(kept) for name in (journal.run, inputs and inputs.lineage)}
    for lineage in set(listed) - needed - {SHARED}:
        store.delete_under(f"{RESULTS}/{latest.name}/{lineage}")
    if SHARED in listed and all(report.phase in ENDED for _, report in kept):
        _prune_shared(store, latest.name, kept)


def prune_all(store: Store) -> None:
    """For workflows that have not run lately, whose history would otherwise outlive its ttl."""
    for (latest, _), *_ in all_histories(store):
        if (request := latest.load(RunRequest)) and request.workflow:
            prune(latest, request.workflow.history)


def expired_runs(newest_first: Sequence[RunReport], policy: History, now: datetime) -> set[str]:
    ended = [report for report in newest_first if report.phase in ENDED]
    oldest = now - timedelta(seconds=duration_in_seconds(policy.ttl)) if policy.ttl else None
    return {r.run for n, r in enumerate(ended) if n >= policy.limit or (oldest and (r.finished_at or now) < oldest)}


def resumable(runs: Runs) -> list[tuple[Journal, Inputs | None]]:
    """The runs that are going, or that did not succeed and were not resumed to success."""
    unfinished = [(journal, journal.load(Inputs)) for journal, report in runs if report.phase != "Succeeded"]
    if not unfinished:
        return []
    done = {
        inputs.lineage for journal, report in runs if report.phase == "Succeeded" and (inputs := journal.load(Inputs))
    }
    return [(journal, inputs) for journal, inputs in unfinished if not inputs or inputs.lineage not in done]


def _prune_shared(store: Store, workflow: str, runs: Runs) -> None:
    recent = [journal for journal, report in runs if report.phase == "Succeeded"][:RUNS_WITH_REUSABLE_RESULTS]
    unfinished = [journal for journal, _ in resumable(runs)]
    uses = [journal.load(Uses) for journal in (*recent, *unfinished)]
    wanted = {key for used in uses if used for key in used.records}
    present = {entry.key for entry in store.entries(f"{RESULTS}/{workflow}/{SHARED}")}
    stale_folders = {key.rpartition("/")[0] for key in present - wanted if key.endswith(".json")}
    for key in wanted & present:
        folder, _, name = key.removesuffix(".json").rpartition("/")
        if folder in stale_folders:
            wanted.update(keys_of(Record(folder, name).load(store) or []))
    store.delete(key for key in present - wanted if key.rpartition("/")[0] in stale_folders)
