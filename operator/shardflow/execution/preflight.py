"""Checking a whole workflow before any task runs, as far as its columns can be known without running it."""

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shardflow.datasets.blobs import holds_files
from shardflow.datasets.collection import Collection
from shardflow.datasets.schema import storable
from shardflow.errors import InputError
from shardflow.execution.binding import Binding, bind
from shardflow.execution.stages import empty_result
from shardflow.planning.calling import check_source, parameters_for_call
from shardflow.planning.graph import Graph, Node, all_nodes

if TYPE_CHECKING:
    from shardflow.sql.queries import Query

UNKNOWN = Collection(pa.schema([]), (), 1, is_open=True)


@dataclass(frozen=True)
class Preflight:
    datasets: Mapping[str, Collection]
    queries: MutableMapping[str, "Query"]

    def check(self, graph: Graph, parameters: Mapping[str, Any]) -> dict[str, Binding]:
        """Raises InputError for the first task that cannot run. Returns the bindings that could be made."""
        for node in all_nodes([*graph.steps.values(), *graph.handlers.values()]):
            if node.task.python and node.task.python.source:
                try:
                    check_source(node.task.python.source)
                except InputError as error:
                    raise InputError(f"task '{node.name}': {error}") from None
        shapes: dict[str, Collection] = {}
        bindings = dict(self._walk(graph, parameters, {}, shapes))
        for name, output in graph.spec.outputs.items():
            try:
                storable(shapes.get(output.task if output.dataset else "", UNKNOWN).schema.empty_table())
            except InputError as error:
                raise InputError(f"output '{name}': {error}") from None
        return bindings

    def _walk(
        self,
        graph: Graph,
        parameters: Mapping[str, Any],
        given: Mapping[str, Collection],
        shapes: dict[str, Collection],
    ) -> Iterator[tuple[str, Binding]]:
        for name, node in graph.steps.items():
            if node.level == "object":  # each object has columns of its own
                continue
            inputs = {
                port: self.datasets.get(s.dataset or "")
                or shapes.get(s.task or "")
                or given.get(s.input or "", UNKNOWN)
                for port, s in node.task.inputs.items()
            }
            inputs = {port: _only_keys(r) if holds_files(r.schema) else r for port, r in inputs.items()}
            if node.inner and not node.task.is_split:
                if not node.inner.spec.parameters.keys() & inputs.keys():
                    yield from self._walk(node.inner, self._parameters(node, parameters), inputs, {})
            elif binding := self._bind(node, inputs, parameters):
                shape = empty_result(node, binding, 1)
                if node.task.map:
                    shape = replace(shape, placement=inputs[node.over[0]].placement)
                is_certain = not any(rows.is_open for rows in inputs.values())
                shapes[name] = shape if is_certain else _only_keys(shape)
                yield node.name, binding

    @staticmethod
    def _parameters(node: Node, parameters: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return parameters_for_call(node, parameters)
        except InputError as error:
            raise InputError(f"task '{node.name}': {error}") from None

    def _bind(self, node: Node, inputs: Mapping[str, Collection], parameters: Mapping[str, Any]) -> Binding | None:
        if node.task.map and not inputs[node.over[0]].keys:
            return None
        cells = {name: None for name, rows in inputs.items() if not rows.keys and len(rows.schema) < 2}
        is_guess = any(rows.is_open for rows in inputs.values()) or any(f"${name}" in str(node.task) for name in cells)
        try:
            return bind(node, inputs, {**parameters, **(cells if is_guess else {})}, self.queries)
        except InputError as error:
            from shardflow.sql.queries import BoundaryError

            if is_guess and not isinstance(error, BoundaryError):
                return None
            raise InputError(f"task '{node.name}': {error}") from None


def _only_keys(shape: Collection) -> Collection:
    return replace(shape, schema=pa.schema(dict.fromkeys(shape.keys, pa.null())), is_open=True)
