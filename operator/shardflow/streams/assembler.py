"""The assembler: turns files into active objects, which say what they are and what is to be done with them."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from shardflow.api.runs import Failure
from shardflow.datasets.sources.listing import SourceFile, local_copy
from shardflow.errors import InputError, ShardflowError
from shardflow.execution.failures import failure_of
from shardflow.streams.messages import ActiveObject, Keys, Lane, Reference, SetAside
from shardflow.streams.plans import Plan
from shardflow.streams.sources import PATH_KEY, Source, require_unchanged

INLINE_BYTES = 16 << 10
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # one spelling for each, so that two files never share their keys
_DOWNLOADS = 16


@dataclass(frozen=True, slots=True)
class Arrival:
    id: int
    file: SourceFile
    keys: Keys
    lane: Lane
    time: datetime


def key_schema(names: Sequence[str], first_files: Sequence[SourceFile], known: Mapping[str, pa.DataType]) -> pa.Schema:
    """Unless its type is known, a key is an integer if it is one in all of the first files."""

    def is_integer(name: str) -> bool:
        if not pa.types.is_null(kind := known.get(name, pa.null())):
            return bool(pa.types.is_integer(kind))
        return all(_INTEGER.fullmatch(file.captures.get(name, "")) for file in first_files)

    return pa.schema({name: pa.int64() if is_integer(name) else pa.string() for name in names})


def keys_of(file: SourceFile, integers: Mapping[str, bool]) -> Keys:
    keys: list[int | str] = []
    for name, is_integer in integers.items():
        text = file.captures.get(name, file.name if name == PATH_KEY else None)
        if text is None:
            raise InputError(f"it was sent without the key '{name}'")
        if is_integer and not _INTEGER.fullmatch(text):
            raise InputError(
                f"its {name} is '{text}', where earlier files had plain integers: rename it, or "
                f"publish to a new dataset that declares `columns: {{{name}: string}}`"
            )
        keys.append(int(text) if is_integer else text)
    return tuple(keys)


def assemble(arrivals: Sequence[Arrival], plan: Plan, source: Source, folder: Path) -> list[ActiveObject | SetAside]:
    """Blocks."""

    def pack(arrival: Arrival) -> ActiveObject | SetAside:
        file = arrival.file
        try:
            name, attributes, fingerprint = source.describe(file)
            is_small = file.size <= INLINE_BYTES
            data = _read(file, fingerprint, plan, folder) if is_small else Reference(file.location, fingerprint)
        except OSError as error:
            return SetAside(arrival.id, Failure(message=f"cannot read its file: {error.strerror or 'it is gone'}"))
        except ShardflowError as error:
            return SetAside(arrival.id, failure_of(error))
        about = {"time": arrival.time, **attributes}
        return ActiveObject(
            arrival.id, arrival.lane, plan.folder, len(plan.steps), name, arrival.keys, about, file.size, data
        )

    if arrivals[0].file.location.startswith("/"):
        return list(map(pack, arrivals))
    with ThreadPoolExecutor(_DOWNLOADS) as threads:
        return list(threads.map(pack, arrivals))


def _read(file: SourceFile, fingerprint: str, plan: Plan, folder: Path) -> bytes:
    if not fingerprint:
        with local_copy(file, plan.credentials, folder) as path:
            return path.read_bytes()
    descriptor = os.open(file.location, os.O_RDONLY)
    try:
        content = os.read(descriptor, file.size)
        require_unchanged(os.fstat(descriptor), fingerprint)
    finally:
        os.close(descriptor)
    return content
