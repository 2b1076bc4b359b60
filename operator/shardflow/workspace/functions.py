"""The Python API: read a dataset, write one, run a manifest, feed a stream."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.parquet as pq

from shardflow.api.parameters import as_text
from shardflow.api.runs import DatasetReport, RunOptions, RunReport
from shardflow.api.workflow import WriteMode
from shardflow.datasets.ahead import map_ahead
from shardflow.datasets.encoding import concatenate
from shardflow.datasets.polars_frames import as_polars
from shardflow.errors import InputError, RunFailed
from shardflow.execution.bodies.conversions import as_table
from shardflow.store.cache import scratch_folder
from shardflow.streams.producing import Sender
from shardflow.workspace import data
from shardflow.workspace.base import Workspace
from shardflow.workspace.laptop import Laptop
from shardflow.workspace.selecting import select

Location = str | Path | None


def read(
    dataset: str,
    kind: Literal["polars", "pandas", "arrow"] = "polars",
    *,
    version: int | None = None,
    where: str | None = None,
    columns: Sequence[str] = (),
    store: Location = None,
    namespace: str | None = None,
) -> Any:
    """A dataset's rows, by key. `store` is a folder or s3:// URL; `namespace` reads from the cluster instead."""
    if kind not in ("polars", "pandas", "arrow"):
        raise InputError(f"cannot read a dataset as '{kind}': choose polars, pandas or arrow")
    if not isinstance(version, Integral | None):
        raise InputError(f"version must be an integer, not {version!r}")
    _check_name(dataset)
    with _workspace(store, namespace) as workspace:
        selection = select(workspace, dataset, version, where, [columns] if isinstance(columns, str) else columns)
        if kind == "polars":
            import polars as pl

            frames = list(map_ahead(as_polars, selection.tables(encoded=True)))
            return pl.concat(frames or [as_polars(selection.schema.empty_table())], rechunk=False)
        rows = concatenate(list(selection.tables()), selection.schema)
    return rows.to_pandas() if kind == "pandas" else rows


def write(
    dataset: str,
    rows: Any,
    *,
    keys: Sequence[str] = (),
    mode: WriteMode = "append",
    where: str | None = None,
    store: Location = None,
    namespace: str | None = None,
) -> DatasetReport:
    """Writes a Polars, pandas or Arrow table, or a list of dicts. A dataset without a manifest needs `keys` once."""
    if mode not in ("append", "replace", "replaceWhere"):
        raise InputError(f"unknown mode '{mode}': choose append, replace or replaceWhere")
    _check_name(dataset)
    table: pa.Table = as_table(rows)
    keys = [keys] if isinstance(keys, str) else keys
    with _workspace(store, namespace) as workspace, scratch_folder() as folder:
        pq.write_table(table, folder / "the given rows", compression="none")
        request = data.Put(dataset, mode, where, keys, {"format": "parquet"}, again=True)
        snapshot, _ = data.put(workspace, request, [folder / "the given rows"])
    assert snapshot
    return snapshot.report()


def run(
    *manifests: str | Path,
    parameters: Mapping[str, Any] | None = None,
    workers: int | None = None,
    store: Location = None,
    namespace: str | None = None,
) -> list[RunReport]:
    """Applies the manifests and runs their workflows. Raises RunFailed unless all succeed."""
    given = {n: v if isinstance(v, list | dict) else as_text(v) for n, v in (parameters or {}).items() if v is not None}
    RunOptions.parse({"workers": workers}, "run")
    if not manifests or not all(isinstance(each, str | Path) for each in manifests):
        raise InputError("give one or more manifest paths, each as an argument of its own")
    with _workspace(store, namespace) as workspace:
        loaded = workspace.load(manifests)
        reports = list(workspace.run(loaded, workspace.requests(loaded, [given], workers, ())))
    for report in reports:
        if report.failure:
            raise RunFailed(f"{report.name}: {report.failure.summary()}\n{report.failure.traceback or ''}".rstrip())
    return reports


class Producer(Sender):
    """Sends objects to an applied workflow whose stream has `source: {producer: …}`. Use it in a `with` block."""

    def __init__(self, workflow: str, *, store: Location = None, namespace: str | None = None) -> None:
        with ExitStack() as opening:
            workspace = opening.enter_context(_workspace(store, namespace))
            super().__init__(workspace.store, workflow, workspace.current(workflow).workflows[workflow].stream)
            self._opened = opening.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()


def _check_name(dataset: object) -> None:
    if not isinstance(dataset, str):
        raise InputError(f"the first argument is the dataset's name, not a {type(dataset).__name__}")


def _workspace(store: Location, namespace: str | None) -> Workspace:
    if namespace is None:
        return Laptop(store)
    from shardflow.workspace.cluster import Cluster
    from shardflow.workspace.kubectl import Kubectl

    return Cluster(Kubectl((f"--namespace={namespace}",)))
