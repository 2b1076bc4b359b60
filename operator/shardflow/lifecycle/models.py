"""The models that a log knows: the built-in ones, and those applied to it."""

import sqlite3
from collections.abc import Iterator
from functools import lru_cache

from shardflow.api.lifecycle import TERMINATED, LifecycleSpec
from shardflow.errors import suggest
from shardflow.lifecycle.net import Net, Refused

VERSIONS = "dataset-version"
RUNS = "workflow-run"
BUILT_IN = {
    VERSIONS: """{"places": ["Current", "Superseded"], "transitions": [
        {"name": "commit", "from": ["Created"], "to": ["Current"]},
        {"name": "supersede", "from": ["Current"], "to": ["Superseded"]},
        {"name": "drop", "from": ["Current"], "to": ["Terminated"]},
        {"name": "forget", "from": ["Superseded"], "to": ["Terminated"]}]}""",
    RUNS: """{"places": ["Running", "Succeeded", "Failed", "Cancelled"], "transitions": [
        {"name": "start", "from": ["Created"], "to": ["Running"]},
        {"name": "succeed", "from": ["Running"], "to": ["Succeeded"]},
        {"name": "fail", "from": ["Running"], "to": ["Failed"]},
        {"name": "cancel", "from": ["Running"], "to": ["Cancelled"]}]}""",
}


def version_item(dataset: str, version: object) -> str:
    return f"{dataset}@{version}"


def run_item(workflow: str, run: str) -> str:
    return f"{workflow}/{run}"


@lru_cache(maxsize=256)
def _compile(spec: str) -> Net:
    return Net(LifecycleSpec.model_validate_json(spec))


def applied_nets(db: sqlite3.Connection) -> Iterator[tuple[str, Net]]:
    return (
        (name, _compile(spec)) for name, spec in db.execute("SELECT name, spec FROM models ORDER BY name").fetchall()
    )


def model_names(db: sqlite3.Connection) -> list[str]:
    return sorted([*BUILT_IN, *(name for (name,) in db.execute("SELECT name FROM models"))])


def find_net(db: sqlite3.Connection, model: str) -> Net | None:
    if model in BUILT_IN:
        return _compile(BUILT_IN[model])
    row = db.execute("SELECT spec FROM models WHERE name = ?", [model]).fetchone()
    return _compile(row[0]) if row else None


def load_net(db: sqlite3.Connection, model: str) -> Net:
    if net := find_net(db, model):
        return net
    hint = suggest(model, model_names(db))
    raise Refused("UnknownModel", f"unknown model '{model}': apply its LifecycleModel first, or {hint}")


def refuse_built_in(model: str) -> None:
    if model in BUILT_IN:
        raise Refused("Forbidden", f"'{model}' is a built-in model, which only the store feeds: use another name")


def token_counts(db: sqlite3.Connection, model: str) -> dict[str, int]:
    """Tokens by place. A terminated item counts once, on Terminated, wherever its other tokens froze."""
    query = """
        SELECT place, count(*) FROM (
            SELECT json_extract(token.value, '$[1]') AS place, instr(marking, :frozen) AS frozen
            FROM items, json_each(marking, '$[0]') AS token WHERE model = :model
        ) WHERE NOT frozen OR place = :end GROUP BY place
    """
    return dict(db.execute(query, {"model": model, "end": TERMINATED, "frozen": f',"{TERMINATED}",['}))
