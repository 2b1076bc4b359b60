"""A set of jobs beside the store's records of them, so that only those without a result run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shardflow.execution.context import Run
from shardflow.execution.records import Record, fingerprint
from shardflow.execution.stepping import finished_work
from shardflow.execution.units import Scatter, Unit


@dataclass(frozen=True)
class Recorded:
    records: list[Record]
    results: list[Any]
    """None for each job that has yet to run."""

    @classmethod
    async def look_up(
        cls, run: Run, jobs: Sequence[Unit] | Sequence[Scatter], identity: object, is_shared: bool
    ) -> "Recorded":
        """`identity` is what the jobs have in common. Shared results are those that later runs may use."""
        folder = run.results_folder(is_shared, fingerprint(identity))
        records = [Record(folder, fingerprint(job.identity())) for job in jobs]
        if is_shared:
            run.used.update(record.key for record in records)
        may_exist = is_shared or run.has_history
        return cls(records, await finished_work(run.store, records) if may_exist else [None] * len(records))

    @property
    def missing(self) -> list[int]:
        return [n for n, result in enumerate(self.results) if result is None]

    def completed_by(self, fresh: Sequence[Any]) -> list[Any]:
        """Every job's result, given those of the missing ones."""
        new = dict(zip(self.missing, fresh, strict=True))
        return [new.get(n, result) for n, result in enumerate(self.results)]
