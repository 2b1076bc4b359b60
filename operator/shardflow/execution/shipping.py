"""Freezing a run's file inputs and code in the store, where every worker can fetch them."""

import asyncio
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from shardflow.api.quantities import format_size
from shardflow.api.workflow import Code, WorkflowSpec
from shardflow.datasets.blobs import BLOBS, FILE_SCHEMA, store_files, store_tree
from shardflow.datasets.collection import Collection
from shardflow.datasets.partitioning import write_collection
from shardflow.datasets.sources.listing import SourceFile, list_source, local_copy
from shardflow.datasets.sources.template import is_web, parse
from shardflow.datasets.spans import pack
from shardflow.errors import InputError
from shardflow.execution.context import CODE, Run
from shardflow.execution.software import Software
from shardflow.execution.stepping import Step
from shardflow.planning.graph import Graph, Node, all_nodes
from shardflow.store.cache import Scratch

LARGEST_CODE = 256 << 20
_COST_OF_A_FILE = 1 << 20


async def ship(run: Run, graph: Graph) -> None:
    step = Step(run.pool, run.tracker, run.workers)
    nodes = all_nodes([*graph.steps.values(), *graph.handlers.values()])
    for spec in (graph.spec, *run.request.called.values()):
        if spec.code and _location(spec.code) not in run.files:
            run.files[_location(spec.code)] = await _ship_code(run, step, spec.code, nodes)
    for node in nodes:
        for name, source in node.task.inputs.items():
            if source.file and source.file not in run.files:
                try:
                    run.files[source.file] = await _ship_files(run, step, source.file)
                except InputError as error:
                    raise InputError(f"task '{node.name}': input '{name}': {error}") from None


def software_for(run: Run, spec: WorkflowSpec, node: Node) -> Software:
    """A task sees its own workflow's code, and that of the workflows it runs under a Map or Reduce."""
    specs = [spec, *(each.inner.spec for each in all_nodes([node]) if each.inner)]
    locations = dict.fromkeys(_location(each.code) for each in specs if each.code)
    requirements = dict.fromkeys([*run.workers.pip, *(name for each in specs for name in each.workers.pip)])
    return Software(tuple(run.files[location] for location in locations), tuple(requirements), run.has_python)


def _location(code: Code) -> str:
    return f"{CODE}{code.path or code.uri or code.config_map}"


async def _ship_files(run: Run, step: Step, location: str) -> Collection:
    uri, credentials = run.locate(location)
    files, is_one_file = await asyncio.to_thread(_listed, uri, credentials)
    lots = [files[first:end] for first, end in pack([f.size + _COST_OF_A_FILE for f in files], run.partition_size())]
    tables = await step.map([partial(_upload, lot, credentials, is_one_file) for lot in lots], 0, 1)
    return await _collect(run, step, pa.concat_tables(tables))


def _listed(uri: str, credentials: Mapping[str, str]) -> tuple[list[SourceFile], bool]:
    """The files, named from within the folder that `uri` names; and whether it names just one file."""
    files = list_source(uri, credentials, "file")
    if files[0].captures:
        raise InputError("a {capture} needs a dataset to become a column: use one, or write * instead")
    named = files[0].name if is_web(uri) else parse(uri).literal
    return [replace(file, name=file.name.removeprefix(f"{named}/")) for file in files], named == files[0].name


async def _collect(run: Run, step: Step, files: pa.Table) -> Collection:
    job = partial(_as_collection, run.results_folder(False, "files"), files, run.partition_size())
    return (await step.map([job], 0, 1))[0]


def _as_collection(folder: str, files: pa.Table, partition_size: int, scratch: Scratch) -> Collection:
    return write_collection(scratch, folder, files, partition_size)


def _upload(
    files: Sequence[SourceFile], credentials: Mapping[str, str], is_one_file: bool, scratch: Scratch
) -> pa.Table:
    tables = []
    for file in files:
        with local_copy(file, credentials, scratch.new_folder()) as path:
            tables.append(store_files(scratch.store, [(path, file.name, file.name if is_one_file else "")]))
    return pa.concat_tables(tables)


async def _ship_code(run: Run, step: Step, code: Code, nodes: Sequence[Node]) -> Collection:
    if code.config_map:
        if code.config_map not in run.request.config_maps:
            raise InputError(f"code: no ConfigMap '{code.config_map}': apply one")
        job = partial(_upload_texts, run.request.config_maps[code.config_map])
    else:
        job = partial(_upload_code, *run.locate(code.path or code.uri or ""))
    [files] = await step.map([job], 0, 1)
    digests = dict(zip(files["path"].to_pylist(), files["sha256"].to_pylist(), strict=True))
    for function in (node.task.python.function for node in nodes if node.task.python and node.task.cache):
        module = (function or "").partition(":")[0]
        if digest := digests.get(module.replace(".", "/") + ".py"):
            source = (await asyncio.to_thread(run.store.get, f"{BLOBS}/{digest}")).decode(errors="replace")
            run.modules[module] = source if run.modules.get(module, source) == source else ""
    return await _collect(run, step, files)


def _upload_texts(texts: Mapping[str, str], scratch: Scratch) -> pa.Table:
    files = [(scratch.new_path(), name, "") for name in sorted(texts)]
    for path, name, _ in files:
        path.write_text(texts[name], encoding="utf-8")
    return store_files(scratch.store, files)


def _upload_code(uri: str, credentials: Mapping[str, str], scratch: Scratch) -> pa.Table:
    files = [file for file in _listed(uri, credentials)[0] if "__pycache__" not in Path(file.name).parts]
    _require_small(sum(file.size for file in files))
    if len(files) != 1 or not files[0].name.endswith(".zip"):
        return _upload(files, credentials, False, scratch) if files else FILE_SCHEMA.empty_table()
    folder = scratch.new_folder()
    try:
        with local_copy(files[0], credentials, scratch.new_folder()) as path, zipfile.ZipFile(path) as archive:
            _require_small(sum(member.file_size for member in archive.infolist()))
            archive.extractall(folder)
    except zipfile.BadZipFile:
        raise InputError(f"code: {files[0].name} is not a zip archive") from None
    return store_tree(scratch.store, folder, "")


def _require_small(size: int) -> None:
    if size > LARGEST_CODE:
        raise InputError(
            f"code is {format_size(size)}, over the limit of {format_size(LARGEST_CODE)}: "
            "point it at a folder of code only, and pass data as inputs"
        )
