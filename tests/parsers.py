"""Each of our parsers as a function of bytes, with what follows it in real use, and material to make inputs from.

Any input must give a result or an InputError. A coverage-guided fuzzer can drive `attempt` as it is.
"""

import copy
import json
import resource
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import NamedTuple, get_args

import pyarrow as pa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shardflow.api.dataset import DatasetSpec
from shardflow.api.manifests import parse_manifests, read_manifests, relocated
from shardflow.api.parameters import Parameter, ParameterType, bind_parameters
from shardflow.api.quantities import duration_in_seconds, size_in_bytes
from shardflow.api.runs import RunRequest
from shardflow.api.workflow import History, Trigger
from shardflow.controller import freezing, intake
from shardflow.controller.kube import allow_deepest_json
from shardflow.controller.schedule import slots_after
from shardflow.controller.workflows import WorkflowLoop
from shardflow.datasets.sources.template import captured_names, fixed_prefix, parse
from shardflow.errors import InputError
from shardflow.lifecycle.picture import as_svg, net_graph
from shardflow.lifecycle.placenet import unfold
from shardflow.lifecycle.pnml import as_manifest, read_pnml, write_pnml
from shardflow.lifecycle.verify import verify
from shardflow.planning.graph import build_graph
from shardflow.planning.selection import MOST_RUNS, parameter_sets, workflows_to_run
from shardflow.sql.queries import Split, prepare
from shardflow.workspace.laptop import absolute

NOW = datetime(2026, 3, 28, 12, tzinfo=UTC)
TABLE = pa.schema({"k": pa.int64(), "g": pa.int64(), "x": pa.int64(), "f": pa.float64(), "s": pa.string()})


class Parser(NamedTuple):
    read: Callable[[str], object]
    examples: list[str]
    words: list[str]


def attempt(parser, content):
    with suppress(InputError):
        parser.read(content.decode(errors="surrogateescape"))  # as a command line is


def refusal_of(read, text):
    try:
        read(text)
    except InputError as error:
        return str(error)
    return None


def under_caps(function, *arguments):
    """For a process of its own, which the system ends if it passes them."""
    for kind, most in ((resource.RLIMIT_CPU, 10), (resource.RLIMIT_DATA, 4 << 30), (resource.RLIMIT_CORE, 0)):
        resource.setrlimit(kind, (most, most))
    return function(*arguments)


def try_edits(name):
    """Each edit puts a word in the place of a few characters of an example."""
    parser = PARSERS[name]
    edits = st.tuples(st.integers(0, 600), st.integers(0, 4), st.sampled_from(parser.words) | st.text(max_size=2))

    @settings(derandomize=True, deadline=None, max_examples=100, database=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(parser.examples), st.lists(edits, max_size=3))
    def try_edited(text, edits):
        for place, length, word in edits:
            place %= len(text) + 1
            text = text[:place] + word + text[place + length :]
        attempt(parser, text.encode())

    for example in parser.examples:
        parser.read(example)
    try_edited()


def template(text):
    fixed_prefix(text), captured_names(text)
    for path in ("a/b.csv", "2026/a-b/c", text):
        parse(text).match(path)


def duration(text):
    seconds = duration_in_seconds(History.parse({"ttl": text}, "history").ttl)
    assert NOW - timedelta(seconds=seconds) <= NOW + timedelta(seconds=seconds)


def size(text):
    assert 0 < size_in_bytes(DatasetSpec.parse({"keys": ["k"], "partitionSize": text}, "spec").partition_size) < 2**63


def schedule(text):
    expression, _, zone = text.partition("|")
    trigger = Trigger.parse({"schedule": expression, "timeZone": zone or "Europe/Berlin"}, "trigger")
    slots = [NOW, *islice(slots_after(trigger, NOW), 2)]
    assert slots == sorted(set(slots))


def each(text):
    assert 0 < len(parameter_sets({}, {"n": text})) <= MOST_RUNS


def parameter(text):
    """A resumed run reads its parameters back from the text that its record holds."""
    for kind in get_args(ParameterType):
        with suppress(InputError):
            declared = {"p": Parameter(type=kind)}
            stored = declared["p"].as_given(bind_parameters(declared, {"p": text})["p"])
            request = RunRequest(name="a", run="a", options={"parameters": {"p": stored}})
            again = freezing.unpack(freezing.pack(request)).options.parameters
            assert declared["p"].as_given(declared["p"].convert(again["p"], is_text=True)) == stored


def pnml(text):
    net = read_pnml(text.encode(errors="surrogateescape"), "net.pnml")
    verify(net, 0.01), write_pnml("net", net), as_svg(net_graph("net", net)), as_manifest("net", net, "net.pnml")


def sql(text):
    for split in (None, Split(("t",), ("k",))):
        query = prepare(text, {"t": TABLE, "u": TABLE}, {"n": 1}, split)
    return query.combiner("t")


def manifest(text):
    """As the command line reads it, and then as the operator does."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(text.encode(errors="surrogateescape"))
        file.flush()
        documents = read_manifests([Path(file.name)])
    parse_manifests(documents)
    manifests = parse_manifests(relocated(document, absolute) for document in documents)
    for model in manifests.models.values():
        unfold(model.anchored(Path("/manifests")))
    for name in workflows_to_run(manifests.workflows):
        build_graph(spec := manifests.workflows[name], manifests.workflows)
        spec, _ = WorkflowLoop.parse(None, json.loads(json.dumps(spec.document())))
        freezing.pack(RunRequest(name=name, run="a", workflow=spec, datasets=manifests.datasets))


def applied(text):
    """A Workflow's spec on its way from the API server, through kopf, to the operator's verdict."""
    allow_deepest_json()
    spec = copy.deepcopy(json.loads(text))
    intake.spec_hash(spec)
    WorkflowLoop.parse(None, spec)


HEAD = "apiVersion: shardflow.io/v1alpha1\nmetadata: {name: x}\nkind: "
MANIFESTS = [
    HEAD + "CollectionalDataset\nspec: {keys: [k], partitionSize: 1Mi, source: {uri: 'a/{k}.csv', encoding: utf-8}}",
    HEAD
    + """Workflow
spec:
  parameters: {n: 1, day: {type: date, default: 2026-01-01}}
  code: src
  workers: {max: 2, resources: {limits: {memory: 1Gi}}, podTemplate: {spec: {nodeSelector: {a: b}}}}
  trigger: {schedule: '@daily', timeZone: UTC}
  tasks:
  - &a {name: a, inputs: {t: {file: a.csv}}, sql: FROM t, retries: 2, keys: [k]}
  - {<<: *a, name: b, inputs: {t: {task: a}}, timeout: 1m}
  outputs: {o: {task: b, dataset: d, mode: append}}
""",
    HEAD
    + """Workflow
spec:
  stream: {source: {uri: '{k}/*'}, burst: {by: k}}
  tasks: [{name: a, inputs: {o: {stream: object}}, command: [x]}]
---
kind: Secret
metadata: {name: s}
data: {a: YQ==}
""",
    HEAD
    + """LifecycleModel
spec:
  places: [A]
  transitions: [{name: t, from: [Created], to: [A], tag: [g]}, {name: u, from: [A], to: [], guard: {tagged: [g]}}]
  handlers: [{transition: t, copy: {from: in, to: out}}]
  collectors: [{watch: in, publish: [t]}]
""",
]
NET = """<?xml version="1.0" encoding="UTF-8"?><pnml xmlns="urn:x"><net type="ptnet"><page>
<place id="p"><name><text>P</text></name><initialMarking><text>2</text></initialMarking></place><place id="q"/>
<transition id="t"/><referencePlace id="r" ref="q"/><arc source="p" target="t"/>
<arc source="t" target="r"><inscription><text>3</text></inscription></arc></page></net></pnml>"""
QUERIES = [
    "SELECT k, sum(x) AS n FROM t WHERE x > $n GROUP BY ALL",
    "WITH c AS (FROM t) SELECT k, CASE x WHEN 1 THEN s END AS y, lag(f) OVER (PARTITION BY k ORDER BY x) z FROM c",
    "SELECT t.* FROM t JOIN u USING (k) UNION ALL SELECT * FROM t ORDER BY 1",
]
DIGITS = ["0", "9" * 18, "9" * 400, "-", ".", "e", "٣", "²", " ", "\n", "\0"]
TAGS = [f"!!{name} " for name in ("binary", "set", "int", "float", "bool", "map", "seq", "timestamp", "omap", "null")]

PARSERS = {
    "template": Parser(template, ["data/{a}/**/x-{b}?.csv", "s3://b/{a}/", "https://h/a?b"], [*"/*?{}\\.\0", "**"]),
    "duration": Parser(duration, ["1h30m", "250ms", "1.5d"], [*DIGITS, *"smhd"]),
    "size": Parser(size, ["64Mi", "1.5 GB", "7"], [*DIGITS, "Ti", "K"]),
    "schedule": Parser(
        schedule,
        ["30 2 * * *", "@daily|Asia/Tokyo", "*/5 1-3,7 L jan-mar mon#2|UTC", "0 0 15W * *"],
        [*DIGITS, *"*/,#?LWRH@|()", "31", "feb", "sun"],
    ),
    "each": Parser(each, ["1..10", "2026-01-30..2026-02-02", "20260101..20260103", "a,b"], [*DIGITS, "..", ","]),
    "parameter": Parser(
        parameter, ["12", "1.5", "true", "2026-01-02T03:04:05+01:00", '{"a": [1]}'], [*DIGITS, "nan", "[" * 300, "null"]
    ),
    "pnml": Parser(pnml, [NET], [*DIGITS, "<page>", "</page>", "<!DOCTYPE a>", "&#0;", "utf-16", '<place id=""/>']),
    "sql": Parser(sql, QUERIES, [*"()[]*,;'\"$", " CASE ", " END ", " NULL ", " DISTINCT ", "::", " LIMIT 1", "/*"]),
    "manifest": Parser(
        manifest, MANIFESTS, [*DIGITS, *TAGS, *"[]{}:,?=~", "*a", "<<: ", "null", ".nan", '"\\0"', "~x"]
    ),
}
