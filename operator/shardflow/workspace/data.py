"""Writing and tidying a workspace's datasets by hand."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from shardflow.api.base import check_resource_name
from shardflow.api.dataset import DatasetSpec
from shardflow.api.source import ReadOptions
from shardflow.api.workflow import WriteMode
from shardflow.datasets import table
from shardflow.datasets.compaction import compact
from shardflow.datasets.formats.reading import format_of
from shardflow.datasets.ingest import put_files
from shardflow.datasets.intake import Reading
from shardflow.datasets.schema import declared_types
from shardflow.datasets.sources.listing import SourceFile, list_source
from shardflow.datasets.sources.template import escape
from shardflow.datasets.table import Snapshot, State
from shardflow.datasets.writing import Writer, layout_of
from shardflow.errors import InputError
from shardflow.execution.garbage import find_garbage
from shardflow.execution.local import with_runner
from shardflow.execution.outputs import rows_matching
from shardflow.execution.retention import prune_all
from shardflow.store.cache import FileCache, scratch_folder
from shardflow.store.objects import Entry
from shardflow.workspace.base import Workspace
from shardflow.workspace.selecting import is_of_files


@dataclass(frozen=True)
class Put:
    dataset: str
    mode: WriteMode = "append"
    where: str | None = None
    keys: Sequence[str] = ()
    options: Mapping[str, Any] | None = None
    constants: Mapping[str, str] | None = None
    """Columns to add to every row."""
    again: bool = False


def put(workspace: Workspace, request: Put, paths: Sequence[Path]) -> tuple[Snapshot | None, list[SourceFile]]:
    """Returns the new version, and the files skipped because they had been put before."""
    try:
        check_resource_name(request.dataset)
    except ValueError as error:
        raise InputError(f"the dataset comes first, and {error}") from None
    if (request.mode == "replaceWhere") != (request.where is not None):
        raise InputError("mode replaceWhere and a where condition go together: give both or neither")
    store, spec = workspace.store, workspace.dataset(request.dataset)
    base = table.load(store, request.dataset)
    inherited = spec.source.model_dump(include=set(ReadOptions.model_fields)) if spec and spec.source else {}
    if inherited.get("format") != "file" and all(format_of(path.name) for path in paths):
        inherited.pop("format", None)  # the file's own extension says more than the source's format
    inherited |= {"format": "file"} if base and is_of_files(store, base) else {}
    options = ReadOptions.parse(inherited | dict(request.options or {}), "options")
    files = [file for path in paths for file in _listed(path, options, request.constants or {})]
    drop = rows_matching(request.where, base, {})
    reading = Reading(
        options, _layout(request, spec, base), declared_types(spec.columns) if spec else {}, {}, drop.rows
    )
    written = with_runner(
        store,
        lambda runner: put_files(
            Writer(store, runner, request.dataset, "put"), files, reading, request.mode, drop, request.again
        ),
    )
    workspace.dataset_changed(request.dataset)
    return written


def _listed(path: Path, options: ReadOptions, constants: Mapping[str, str]) -> list[SourceFile]:
    """A path that does not exist may be a template, with captures and globs."""
    template = Path(escape(str(Path.cwd())), escape(str(path)) if path.exists() else path)
    files = list_source(str(template), {}, options.format)
    return [replace(file, captures={**file.captures, **constants}) for file in files]


def _layout(request: Put, spec: DatasetSpec | None, base: Snapshot | None) -> State:
    name = request.dataset
    if spec and request.keys and list(request.keys) != spec.keys:
        raise InputError(
            f"dataset '{name}' is defined with keys {spec.keys}: leave out the keys, or change its manifest"
        )
    if base and not spec and tuple(request.keys) in ((), base.state.keys):
        return base.state
    if not spec and not request.keys:
        raise InputError(
            f"dataset '{name}' is not defined: run its manifest first, or give its keys (--keys, or keys= in Python)"
        )
    return layout_of(spec or DatasetSpec.parse({"keys": list(request.keys)}, f"dataset '{name}'"))


def compact_dataset(workspace: Workspace, name: str) -> Snapshot:
    before = table.require(workspace.store, name)
    return (
        with_runner(workspace.store, lambda runner: compact(Writer(workspace.store, runner, name, "compact"))) or before
    )


def collect_garbage(workspace: Workspace, keep: int | None, grace: timedelta, dry_run: bool) -> list[Entry]:
    store = workspace.store
    default: int = DatasetSpec.model_fields["keep_versions"].default
    specs = {name: None if keep else workspace.dataset(name) for name in table.dataset_names(store)}
    counts = defaultdict(lambda: keep or default, {name: spec.keep_versions for name, spec in specs.items() if spec})
    if not dry_run:
        prune_all(store)
    with scratch_folder() as folder:
        garbage = find_garbage(FileCache(store, folder), counts, grace)
    if not dry_run:
        store.delete(entry.key for entry in garbage)
    return garbage
