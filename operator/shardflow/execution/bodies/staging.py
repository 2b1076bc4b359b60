"""The files and variables that a command or container gets, and reading back what it wrote."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from shardflow.api.parameters import as_text
from shardflow.api.source import ReadOptions
from shardflow.api.task import PortType
from shardflow.datasets.blobs import files_below, restore_files
from shardflow.datasets.exporting import export
from shardflow.datasets.sources.template import is_hidden
from shardflow.errors import InputError
from shardflow.execution.bodies.calls import Call, single_cell
from shardflow.execution.bodies.files import entry_of, parse_files

_LONGEST_VARIABLE = 120_000  # Linux refuses to start a program with one over 128 KiB


@dataclass(frozen=True)
class Staging:
    """Whole inputs go below `whole/` once; one group's inputs and outputs go below `group/`."""

    call: Call
    folder: Path

    def variables(self, group: int, mounted_at: PurePosixPath) -> dict[str, str]:
        call = self.call
        found = {f"PARAM_{name.upper()}": as_text(value) for name, value in call.parameters.items()}
        found |= {f"KEY_{_variable_name(name)}": as_text(value) for name, value in call.key(group).items()}
        for name, value in call.inputs.items():
            is_one_value = not value.keys or (call.splits(name) and set(value.keys) <= set(call.key(group)))
            entry = entry_of(call.rows(name, group), is_one_value) if value.holds_files else ""
            found[f"INPUT_{name.upper()}"] = str(mounted_at / self._input(name) / entry)
        found["OUTPUT"] = str(mounted_at / "group/output")
        found |= {f"OUTPUT_{port.upper()}": str(mounted_at / self._output(port)) for port in call.node.task.outputs}
        for name, text in found.items():
            if "\0" in text or len(text.encode()) > _LONGEST_VARIABLE:
                raise InputError(f"{name} is too long or holds a NUL, so no program can get it: pass it as an input")
        return found

    def stage(self, group: int) -> None:
        shutil.rmtree(self.folder / "group", ignore_errors=True)
        (self.folder / "group/output").mkdir(parents=True)
        for port, kind in self._ports().items():
            if kind != "scalar":
                (self.folder / self._output(port)).mkdir(exist_ok=True)
        for name in self.call.inputs:
            if not (path := self.folder / self._input(name)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                self._write_input(name, group, path)

    def collect(self) -> Any:
        """A column named like a key, or like a text column of an input, keeps that type: 007 does not become 7."""
        columns = [
            column for value in self.call.inputs.values() if not value.holds_files for column in value.rows.schema
        ]
        keys = self.call.groups.keys.schema if self.call.groups is not None else ()
        known = {c.name: c.type for c in (*(c for c in columns if c.type == pa.string()), *keys) if c.type != pa.null()}
        found = {
            port: _read_output(self.folder / self._output(port), kind, port, known)
            for port, kind in self._ports().items()
        }
        return found if len(found) > 1 else found.popitem()[1]

    def _ports(self) -> dict[str, PortType]:
        return self.call.node.task.outputs or {self.call.node.ports[0]: "file"}

    def _output(self, port: str) -> str:
        ports = self._ports()
        return "group/output" if len(ports) == 1 and ports[port] != "scalar" else f"group/output/{port}"

    def _input(self, name: str) -> str:
        value = self.call.inputs[name]
        is_table = not (value.holds_files or value.scalar or value.skipped)
        suffix = f".{value.options.format or 'csv'}" if is_table else ""
        return f"{'group/inputs' if self.call.splits(name) else 'whole'}/{name}{suffix}"

    def _write_input(self, name: str, group: int, path: Path) -> None:
        value, rows = self.call.inputs[name], self.call.rows(name, group)
        if value.holds_files or value.skipped:
            path.mkdir()
            if value.holds_files:
                restore_files(self.call.scratch, rows, path)
        elif value.scalar:
            cell = single_cell(rows, value.scalar)
            path.write_bytes(cell if isinstance(cell, bytes) else as_text(cell).encode())
        else:
            with path.open("wb") as file:
                export([rows], rows.schema, value.options.format or "csv", file)


def _variable_name(column: str) -> str:
    return "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in column).upper()


def _read_output(path: Path, kind: PortType, port: str, known: Mapping[str, pa.DataType]) -> Any:
    if kind == "file":
        return path
    if kind == "table":
        files = [(file, str(file.relative_to(path))) for file in files_below(path) if not is_hidden(file.name)]
        return parse_files(files, ReadOptions(), known) if files else None
    if not path.is_file():
        raise InputError(f"it wrote no scalar '{port}': write the value to the file $OUTPUT_{port.upper()}")
    text = path.read_bytes().decode(errors="replace").removesuffix("\n")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    # 12e3 may well be a hash, and no number prints as it.
    return text if isinstance(value, float) and "e" in text.lower() and repr(value) != text.strip() else value
