"""One step of one object, inside a sandbox: its arguments, its body, and its result in a form that can travel."""

import io
import os
import pickle
import shutil
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from shardflow.api.task import Input, PortType
from shardflow.datasets.blobs import BLOBS, FILE_SCHEMA
from shardflow.datasets.sources.listing import SourceFile, local_copy
from shardflow.errors import InputError
from shardflow.execution.bodies import python
from shardflow.execution.bodies.applying import body_of
from shardflow.execution.bodies.calls import Call, Groups, Value
from shardflow.execution.bodies.conversions import as_frame
from shardflow.execution.bodies.files import parse_stored
from shardflow.execution.bodies.frames import TABLE_FORMS
from shardflow.execution.bodies.returns import Returns
from shardflow.store.cache import Scratch
from shardflow.streams.messages import ActiveObject, Port, Reference
from shardflow.streams.plans import THE_OBJECT, Plan, PlannedStep, key_table
from shardflow.streams.sources import require_unchanged

_ATTRIBUTES = "attributes"
_IN_HAND = "object"
_SINGLE_VALUES = (int, float, str, bool, bytes, type(None))


class Rows(NamedTuple):
    """A result that is a table: a frame, a dict, a list of dicts, or the list of some stored files."""

    content: Any


class Workplace(Scratch):
    """The scratch of one turn. The object in hand passes for a stored file, without ever being uploaded."""

    def __init__(self, scratch: Scratch, plan: Plan) -> None:
        vars(self).update(vars(scratch))
        self._credentials = plan.credentials
        self._root = self._last = ""
        self.item: ActiveObject

    def fetch(self, key: str) -> Path:
        return self.object_file() if key == f"{BLOBS}/{_IN_HAND}" else super().fetch(key)

    def object_file(self) -> Path:
        """A copy under its own name, which the step may change."""
        item = self.item
        self._root = self._root or str(self.new_path())
        path = f"{self._root}/{item.name}"
        if (folder := path.rpartition("/")[0]) != self._last.rpartition("/")[0]:
            os.makedirs(folder, exist_ok=True)
        with suppress(OSError):  # making a file costs more than a small step, so the last one is used again
            status = os.lstat(self._last)
            is_ours_alone = status.st_nlink == 1 and stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IWUSR
            os.rename(self._last, path) if is_ours_alone else os.unlink(self._last)
        self._last = path
        if isinstance(item.data, Reference):
            self._copy(item.data, path)
        else:
            _write_over(path, io.BytesIO(item.data))
        return Path(path)

    def _copy(self, reference: Reference, path: str) -> None:
        file = SourceFile(self.item.name, reference.location, self.item.size, reference.fingerprint)
        try:
            if file.location.startswith("/"):
                with open(file.location, "rb", buffering=0) as original:
                    _write_over(path, original)
                    if file.fingerprint:
                        require_unchanged(os.fstat(original.fileno()), file.fingerprint)
            else:
                with local_copy(file, self._credentials, Path(self._root)) as download:
                    Path(path).unlink(missing_ok=True)
                    download.rename(path)
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"cannot read its file: {error.strerror}") from None


def _write_over(path: str, content: BinaryIO) -> None:
    """Without emptying the file first: ext4 sends one that was emptied, or renamed over, to the disk at once."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as copy:
        shutil.copyfileobj(content, copy)
        copy.truncate()


class Step:
    """Built once for each process, so that code and whole inputs are loaded once."""

    def __init__(self, plan: Plan, index: int, lasting: Scratch) -> None:
        self._plan = plan
        self._step: PlannedStep = plan.steps[index]
        node, constants = self._step.node, self._step.constants
        inputs = {name: feed.value(lasting) for name, feed in constants.items()}
        self._whole = Call(node, inputs, plan.parameters, lasting, plan.environments)
        self._body = self._python() if node.task.python else self._other

    def __call__(self, place: Workplace) -> dict[Port, bytes]:
        node = self._step.node
        returned = self._body(place) if not node.task.when or self._is_wanted(place) else None
        by_port = returned or {} if len(node.ports) > 1 else {node.ports[0]: returned}
        return {
            (self._step.task, port): self._freeze(place, by_port.get(port), node.task.outputs.get(port))
            for port in node.ports
            if (self._step.task, port) in self._step.needed_after
        }

    def _python(self) -> Callable[[Workplace], Any]:
        node = self._step.node
        assert node.task.python
        function = python.load_function(node.name, node.task.python.source, node.task.python.function)
        given = [*node.task.inputs, *self._plan.parameters]
        forms = python.argument_forms(function, given, [*self._plan.keys.names, _ATTRIBUTES])
        arguments = [(name, self._argument(name, form)) for name, form in forms.items()]
        invoke = python.invoker(function, node, forms.keys() - {*given, *self._plan.keys.names})
        return lambda place: invoke({name: argument(place) for name, argument in arguments})

    def _argument(self, name: str, form: str | None) -> Callable[[Workplace], Any]:
        names = self._plan.keys.names
        if name in self._step.wiring:
            return lambda place: self._input(place, name, form)
        if name in self._whole.inputs or name in self._plan.parameters:
            whole = python.argument_for(self._whole, name, form)
            return lambda place: whole(0)
        if name in names:
            return lambda place: place.item.keys[names.index(name)]
        if name == _ATTRIBUTES:
            return lambda place: self._attributes(place.item)
        return Workplace.new_folder

    def _attributes(self, item: ActiveObject) -> dict[str, Any]:
        own = {"name": item.name, "size": item.size, "layout": {"format": Path(item.name).suffix[1:]}}
        return own | pickle.loads(pickle.dumps(item.attributes)) | self._keys(item)  # type: ignore[no-any-return]

    def _keys(self, item: ActiveObject) -> dict[str, Any]:
        return dict(zip(self._plan.keys.names, item.keys, strict=True))

    def _input(self, place: Workplace, name: str, form: str | None) -> Any:
        """Tables and files arrive as in any workflow. Other values arrive as they were returned."""
        port, stated = self._step.wiring[name], self._step.node.task.inputs[name]
        if form not in TABLE_FORMS and not stated.where and stated.columns is None:
            if port == THE_OBJECT:
                return place.object_file()
            value = pickle.loads(place.item.results[port])
            if type(value) is not Rows:
                return value
            if form == "builtins" and isinstance(value.content, dict | list):
                return value.content
        call = replace(self._whole, inputs={name: self._value(place, port, stated)}, scratch=place)
        return python.argument_for(call, name, form)(0)

    def _value(self, place: Workplace, port: Port, stated: Input) -> Value:
        item = place.item
        if port == THE_OBJECT:
            row = {"path": item.name, "root": item.name, "size": item.size, "sha256": _IN_HAND}
            value = Value(pa.Table.from_pylist([row], FILE_SCHEMA))
        elif (thawed := pickle.loads(item.results[port])) is None:
            return Value(pa.table({}), is_open=True, skipped=True)
        else:
            is_rows = type(thawed) is Rows or (isinstance(thawed, list) and not thawed)
            returns = Returns(self._whole, None if is_rows else "scalar")
            returns.add(0, thawed.content if type(thawed) is Rows else thawed)
            try:
                value = returns.finish()
            except InputError as error:
                raise InputError(f"{error}; to get a dict as it was returned, annotate the argument as dict") from None
        return replace(value, rows=self._narrowed(place, value, stated), options=stated)

    def _narrowed(self, place: Workplace, value: Value, stated: Input) -> pa.Table:
        if not stated.where and stated.columns is None:
            return value.rows
        from shardflow.datasets.keys import require_columns
        from shardflow.sql.conditions import matching

        rows = parse_stored(place, value.rows, stated) if value.holds_files else value.rows
        if stated.where and rows.num_rows:
            rows = rows.filter(matching(stated.where, rows, {**self._keys(place.item), **self._plan.parameters}))
        require_columns(rows.schema, stated.columns or (), "column", "the input")
        return rows.select(stated.columns) if stated.columns else rows

    def _is_wanted(self, place: Workplace) -> bool:
        from shardflow.execution.bodies.workflow import cells_of
        from shardflow.sql.conditions import holds

        condition = self._step.node.task.when or ""
        call = self._call(place, [name for name in self._step.wiring if f"${name.lower()}" in condition.lower()])
        return holds(condition, {**call.key(0), **call.parameters, **cells_of(call.inputs)})

    def _other(self, place: Workplace) -> Any:
        call = self._call(place, list(self._step.wiring))
        if call.node.task.sql is None:
            return body_of(call)(0)
        from shardflow.execution.bodies.workflow import as_returned, cells_of, run_query

        return as_returned(
            call, run_query(call, call.node, {**call.key(0), **call.parameters, **cells_of(call.inputs)})
        )

    def _call(self, place: Workplace, names: Sequence[str]) -> Call:
        stated = self._step.node.task.inputs
        inputs = {name: self._value(place, self._step.wiring[name], stated[name]) for name in names}
        groups = Groups(key_table(self._plan.keys, [place.item.keys]), {}, {})
        return replace(self._whole, inputs={**self._whole.inputs, **inputs}, scratch=place, groups=groups)

    def _freeze(self, place: Workplace, value: Any, declared: PortType | None) -> bytes:
        """Pickled, so that no later step or try sees what another did to it."""
        if value is not None and (declared == "file" or isinstance(value, Path)):
            files = Returns(self._call(place, ()), "file")
            files.add(0, value)
            value = Rows(files.finish().rows.select(FILE_SCHEMA.names))
        elif declared != "scalar" and type(value) not in _SINGLE_VALUES:
            if isinstance(value, dict) or (isinstance(value, list) and value and all(type(r) is dict for r in value)):
                value = Rows(value)
            elif (frame := as_frame(value)) is not None:
                value = Rows(frame)
        try:
            return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            raise InputError(f"what it returned cannot move to another worker: {error}") from None
