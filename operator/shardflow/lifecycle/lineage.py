"""Provenance: walks the links between dataset versions, runs and composed life cycles."""

import sqlite3
from collections import deque
from typing import Literal

from pydantic import JsonValue
from pydantic_core import from_json

from shardflow.api.base import Model
from shardflow.errors import suggest
from shardflow.lifecycle.messages import Link
from shardflow.lifecycle.models import RUNS, VERSIONS, run_item, version_item
from shardflow.lifecycle.net import Refused
from shardflow.lifecycle.queries import item_row

Direction = Literal["up", "down"]
MOST_NODES = 20_000

_NEIGHBOURS = {
    "up": "SELECT model, item FROM links WHERE to_model = ? AND to_item = ?",
    "down": "SELECT to_model, to_item FROM links WHERE model = ? AND item = ?",
}


class Member(Link):
    attributes: dict[str, JsonValue]


class Lineage(Model):
    direction: Direction
    nodes: list[Member]
    roots: int
    """How many of the first nodes the walk started from."""
    edges: list[tuple[int, int]]
    """Positions in `nodes`, from source to result whatever the direction."""
    truncated: bool
    """Whether the depth or the limit on nodes left some out."""


def trace(db: sqlite3.Connection, model: str | None, name: str, direction: Direction, depth: int | None) -> Lineage:
    if model:
        item_row(db, model, name)
    roots = [(model, name)] if model else _find_built_in(db, name, direction)
    numbers = {root: number for number, root in enumerate(roots[:MOST_NODES])}
    queue = deque((root, 0) for root in numbers)
    edges, truncated = [], False
    while queue:
        node, steps = queue.popleft()
        for other in db.execute(_NEIGHBOURS[direction], node).fetchall():
            if other not in numbers:
                if steps == depth or len(numbers) == MOST_NODES:
                    truncated = True
                    continue
                numbers[other] = len(numbers)
                queue.append((other, steps + 1))
            edge = (numbers[node], numbers[other])
            edges.append(edge if direction == "down" else (edge[1], edge[0]))
    query = "SELECT coalesce((SELECT nullif(attributes, '') FROM items WHERE model = ? AND item = ?), '{}')"
    nodes = [
        Member(model=key[0], item=key[1], attributes=from_json(db.execute(query, key).fetchone()[0])) for key in numbers
    ]
    return Lineage(
        direction=direction, nodes=nodes, roots=min(len(roots), MOST_NODES), edges=edges, truncated=truncated
    )


def _find_built_in(db: sqlite3.Connection, name: str, direction: Direction) -> list[tuple[str, str]]:
    """DATASET@VERSION or WORKFLOW/RUN. A bare name is its newest going up, and all of them going down."""
    exact = "SELECT model, item FROM items WHERE model IN (?, ?) AND item = ?"
    if found := db.execute(exact, [VERSIONS, RUNS, name]).fetchall():
        return found
    query = """SELECT model, item FROM items WHERE model = ?1 AND item > ?2 AND item < ?2 || char(1114111)
               AND NOT instr(item, '~') ORDER BY json_extract(attributes, ?3) DESC"""
    for model, prefix, order in (
        (VERSIONS, version_item(name, ""), "$.version"),
        (RUNS, run_item(name, ""), "$.startedAt"),
    ):
        if found := db.execute(query, [model, prefix, order]).fetchall():
            return found[:1] if direction == "up" else found[::-1]
    names = """SELECT DISTINCT coalesce(json_extract(attributes, '$.dataset'), json_extract(attributes, '$.workflow'))
               FROM items WHERE model IN (?, ?)"""
    hint = suggest(name, (known for (known,) in db.execute(names, [VERSIONS, RUNS]) if known))
    raise Refused("UnknownItem", f"no dataset version or run is called '{name}': {hint}")
