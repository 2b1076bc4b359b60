"""What is timed, as Shardflow's users write it. Each peer's version is in engines/."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from benchmarks.compare import inputs
from benchmarks.compare.inputs import SIGNALS, Input
from benchmarks.harness import resource

ROOT = Path(__file__).parents[2]
ABOVE_MEAN = """
def run(t):
    values = t["value"].to_numpy()
    return {"answer": float((values > values.mean()).sum())}
"""


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    inputs: tuple[Input, ...]
    by: tuple[str, ...]
    """The result's columns by which answers are compared."""
    spec: dict[str, Any] = field(default_factory=dict)
    """The Workflow's. Without one, the result is the input itself: ingested, or for `get` exported."""
    answer: str = "answer"
    has_limit: bool = False
    """Whether its one task needs no shuffle."""

    @property
    def is_ingest(self) -> bool:
        return not self.spec and self.name != "get"

    @property
    def outputs(self) -> list[str]:
        """The datasets it publishes. The first is compared."""
        return [output["dataset"] for output in self.spec.get("outputs", {}).values()]

    def workflows(self) -> list[dict[str, Any]]:
        return [resource("Workflow", self.name, **self.spec)] if self.spec else []


def task(source: Input, **fields: Any) -> dict[str, Any]:
    """A task that reads a dataset as `t`."""
    columns = {"columns": ["value"]} if "python" in fields else {}
    return {"name": "first", "inputs": {"t": {"dataset": source.name, **columns}}, **fields}


def then(by: str, sql: str) -> dict[str, Any]:
    return {"name": "second", "inputs": {"t": {"task": "first"}}, "reduce": {"by": by}, "sql": sql}


def workload(
    name: str, title: str, sources: tuple[Input, ...], by: str, *tasks: dict[str, Any], has_limit: bool = False
) -> Workload:
    spec = {"tasks": list(tasks), "outputs": {"out": {"task": tasks[-1]["name"], "dataset": f"{name}-out"}}}
    return Workload(name, title, sources, tuple(by.split()), spec, has_limit=has_limit)


def _aggregate(name: str, title: str, source: Input, by: str, aggregate: str) -> Workload:
    reduce = task(source, reduce={"by": by}, sql=f"SELECT {by}, {aggregate} AS answer FROM t GROUP BY ALL")
    return workload(name, title, (source,), by, reduce, has_limit=by == source.keys[0])


def _per_group(name: str, title: str, source: Input) -> Workload:
    apply = task(source, map={}, python={"source": ABOVE_MEAN})
    return workload(name, title, (source,), source.keys[-1], apply, has_limit=True)


def _figure4() -> Workload:
    documents = yaml.safe_load_all((ROOT / "examples/figure4/figure4.yaml").read_text())
    [spec] = [document["spec"] for document in documents if document["kind"] == "Workflow"]
    return Workload("figure4", "Figure 4 workflow", (inputs.TRACES,), ("measure",), spec, "count")


def _as_it_is(name: str, title: str, source: Input) -> Workload:
    return Workload(name, title, (source,), ("trace", "name"), answer="value")


_TOP_SPEED = "SELECT driver, vehicle, trace, max(value) AS answer FROM t WHERE name = 'vehicle_speed' GROUP BY ALL"
_JOIN = {
    "name": "first",
    "inputs": {"items": {"dataset": "items"}, "orders": {"dataset": "orders"}},
    "reduce": {"by": "order_id", "over": ["items", "orders"]},
    "sql": "SELECT order_id, customer, cents * (100 - rebate) AS paid FROM items JOIN orders USING (order_id)",
}

STANDARD = (
    _as_it_is("ingest-parquet", "Ingest Parquet", SIGNALS),
    _as_it_is("ingest-csv", "Ingest CSV", inputs.SIGNALS_CSV),
    _as_it_is("ingest-jsonl", "Ingest JSON Lines", inputs.SIGNALS_JSONL),
    workload("map", "SQL Map", (SIGNALS,), "trace", task(SIGNALS, map={}, sql=_TOP_SPEED), has_limit=True),
    _aggregate("reduce", "Reduce, no shuffle", SIGNALS, "driver", "avg(value)"),
    _aggregate("shuffle-max", "Shuffling Reduce, max", SIGNALS, "vehicle", "max(value)"),
    _aggregate("shuffle-avg", "Shuffling Reduce, float avg", SIGNALS, "vehicle", "avg(value)"),
    _per_group("large-groups", "Python, large groups", SIGNALS),
    _per_group("tiny-groups", "Python, tiny groups", inputs.SESSIONS),
    workload(
        "join",
        "Join",
        (inputs.ITEMS, inputs.ORDERS),
        "customer",
        _JOIN,
        then("customer", "SELECT customer, sum(paid) AS answer FROM t GROUP BY customer"),
    ),
    _aggregate("skew", "90% on one key", inputs.VISITS, "site", "sum(bytes)"),
    workload(
        "words",
        "Word count",
        (inputs.TEXTS,),
        "word",
        task(inputs.TEXTS, map={}, sql="SELECT page, unnest(string_split(text, ' ')) AS word FROM t"),
        then("word", "SELECT word, count(*) AS answer FROM t GROUP BY word"),
    ),
    _figure4(),
    _as_it_is("get", "Export with get", SIGNALS),
)
