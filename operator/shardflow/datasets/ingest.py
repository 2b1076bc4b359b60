"""Bringing a dataset up to date with its source, or adding files to it by hand."""

import asyncio
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from shardflow.api.dataset import DatasetSpec
from shardflow.api.source import ReadOptions, Source
from shardflow.api.workflow import WriteMode
from shardflow.datasets.intake import Intake, Reading, take_in
from shardflow.datasets.ledger import Ledger, Read, load_ledger, origins_of, save_ledger
from shardflow.datasets.merging import Target
from shardflow.datasets.pieces import digest_of
from shardflow.datasets.schema import declared_types
from shardflow.datasets.sources.listing import SourceFile, list_source
from shardflow.datasets.sources.template import captured_names, is_web, parse
from shardflow.datasets.spans import WHOLE_RING
from shardflow.datasets.table import Commit, Snapshot, State
from shardflow.datasets.writing import Drop, Writer, layout_of, next_sequence, same_layout, stage
from shardflow.errors import InputError

_NO_COLUMNS = pa.schema([])


def recipe_of(spec: DatasetSpec, source: Source) -> str:
    """Changes when the same files could give other rows."""
    options = source.model_dump(include={"uri", *ReadOptions.model_fields}, exclude_none=True)
    return digest_of(json.dumps([options, spec.columns, spec.keys], sort_keys=True).encode())


async def refresh(writer: Writer, spec: DatasetSpec, source: Source, credentials: Mapping[str, str]) -> Snapshot | None:
    """Reads the source's new and changed files. A changed file replaces its own rows, and keeps their place."""
    reading = Reading(source, layout_of(spec), declared_types(spec.columns), credentials)
    reading = replace(reading, has_folder_values=_may_match_several_files_per_key(source.uri, spec.keys))
    recipe = recipe_of(spec, source)

    async def build(base: Snapshot | None) -> Commit | None:
        # Listed after `base` was loaded, so that a slow ingest never undoes what a quicker one saw.
        listed = await asyncio.to_thread(list_source, source.uri, credentials, source.format)
        ledger = await asyncio.to_thread(load_ledger, writer.store, base.state.ledger if base else None)
        gone = await asyncio.to_thread(_gone, ledger, listed, source, credentials)
        stale = ledger.stale(listed, recipe)
        if base and not stale and not gone and same_layout(base.state, reading.layout):
            return None
        return await _read_changes(writer, base, reading, ledger, _Changes(listed, stale, gone, source.uri, recipe))

    async with writer.cleaning_up():
        return await writer.update(build)


def _may_match_several_files_per_key(uri: str, keys: Sequence[str]) -> bool:
    if is_web(uri) or "path" in keys:
        return False
    has_wildcard = re.search(r"[*?]", re.sub(r"\\.", "", parse(uri).rest)) is not None
    return has_wildcard or not set(captured_names(uri)) <= set(keys)


@dataclass(frozen=True)
class _Changes:
    listed: Sequence[SourceFile]
    stale: Sequence[SourceFile]
    gone: set[str]
    uri: str
    recipe: str


def _gone(ledger: Ledger, listed: Sequence[SourceFile], source: Source, credentials: Mapping[str, str]) -> set[str]:
    """The files whose rows must go."""
    unlisted = ledger.files.keys() - {file.name for file in listed}
    if source.drops_missing:
        return unlisted
    if not unlisted or ledger.uri == source.uri:
        return set()
    # An edited uri lists the same files under other names, or leaves some out. Neither has vanished.
    left_out: set[str] = set()
    with suppress(InputError):
        left_out = unlisted & {file.name for file in list_source(ledger.uri, credentials, source.format)}
    if unlisted != left_out and source.on_missing is None and any(file.name not in ledger.files for file in listed):
        raise InputError(
            f"the uri has changed and {min(unlisted - left_out)} is gone, so the new files may be the old ones moved: "
            "set onMissing to delete (the rows of files that are gone go too) or to keep"
        )
    return left_out


async def _read_changes(
    writer: Writer, base: Snapshot | None, reading: Reading, ledger: Ledger, changes: _Changes
) -> Commit:
    outdated = changes.gone | {file.name for file in changes.stale}
    starts_afresh = not base or (base.state.writers == (writer.identity,) and ledger.files.keys() <= outdated)
    stored = _NO_COLUMNS if starts_afresh or not base else base.known_schema
    intake = await take_in(writer, changes.stale, reading, stored, may_become_text=True)
    schema = intake.schemas[0]
    turned_text = any(
        schema.field(c.name).type == pa.string() and c.type not in (pa.string(), pa.null()) for c in stored
    )
    if turned_text and len(changes.stale) < len(changes.listed):  # only the files still know how 1.50 was written
        return await _read_changes(writer, base, reading, ledger, replace(changes, stale=changes.listed))
    state = writer.next_state(base, reading.layout, schema, "replace" if starts_afresh else "ingest")
    placement = repr([state.partition_key, [str(schema.field(key).type) for key in state.keys]])
    known = {} if starts_afresh else ledger.spans(placement)
    files = {name: read for name, read in known.items() if name not in changes.gone}
    highest = origins_before = state.origins
    for number, file in enumerate(changes.stale):
        highest += file.name not in files
        origin = files[file.name].origin if file.name in files else highest
        files[file.name] = Read(origin, file.fingerprint, *intake.spans.get(number, (WHOLE_RING.low,) * 2))
    updated = Ledger(changes.uri, changes.recipe, placement, files)
    key = await asyncio.to_thread(save_ledger, writer.store, writer.dataset, updated)
    state = state.model_copy(update={"origins": highest, "ledger": key})
    origins = [files[file.name].origin for file in changes.stale]
    target = Target(writer.dataset, next_sequence(base), state, schema, origins, origins_before=origins_before)
    return await stage(writer, base, target, intake.spills, Drop(origins_of(known, outdated)))


async def put_files(
    writer: Writer, files: Sequence[SourceFile], reading: Reading, mode: WriteMode, drop: Drop, again: bool = False
) -> tuple[Snapshot | None, list[SourceFile]]:
    """Writes local files' rows. An append skips, and returns, the files whose content it has had before."""
    identities = await asyncio.to_thread(lambda: [_identity(file) for file in files])
    skipped: list[SourceFile] = []
    intakes: dict[tuple[pa.Schema, tuple[str, ...]], Intake] = {}

    async def build(base: Snapshot | None) -> Commit | None:
        skipped.clear()
        fresh: list[SourceFile] = []
        added: dict[str, None] = {}
        for file, identity in zip(files, identities, strict=True):
            known = identity in added or (mode == "append" and base and base.has_committed(identity, base.state.epoch))
            (skipped if known and not again else fresh).append(file)
            added[identity] = None
        if not fresh:
            return None
        stored = base.known_schema if base and mode != "replace" else _NO_COLUMNS
        inputs = stored, tuple(file.location for file in fresh)
        if inputs not in intakes:
            intakes[inputs] = await take_in(writer, fresh, reading, stored, may_become_text=False)
        schema = intakes[inputs].schemas[0]
        state = _with_more_origins(writer.next_state(base, reading.layout, schema, mode), len(fresh))
        origins = range(state.origins - len(fresh) + 1, state.origins + 1)
        target = Target(writer.dataset, next_sequence(base), state, schema, origins)
        return replace(await stage(writer, base, target, intakes[inputs].spills, drop), identities=list(added))

    async with writer.cleaning_up():
        return await writer.update(build), skipped


def _with_more_origins(state: State, count: int) -> State:
    return state.model_copy(update={"origins": state.origins + count})


def _identity(file: SourceFile) -> str:
    """The same bytes under the same name and columns. Two days' files may well be equal, and both count."""
    with Path(file.location).open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    return "put/" + digest_of(repr([digest, Path(file.name).name, sorted(file.captures.items())]).encode())
