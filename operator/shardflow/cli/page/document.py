"""The whole page. Its policy lets it load nothing, and run no script or style but its own."""

import base64
import hashlib
from importlib.resources import files

from shardflow.cli.page import graph, lanes, stream, summary, tables
from shardflow.cli.page.markup import Markup, tag
from shardflow.report.analysis import Analysis

_PARTS = (
    summary.heading,
    summary.failure,
    stream.stream,
    summary.makespan,
    graph.graph,
    lanes.lanes,
    tables.critical_path,
    tables.skew,
    tables.setbacks,
    tables.workers,
    tables.tasks,
    tables.datasets,
)


def page(run: Analysis) -> bytes:
    style, script = _asset("page.css"), Markup(_asset("page.js") + _asset("lanes.js"))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; base-uri 'none'; form-action 'none'"
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{run.report.name} · {run.report.phase} · {run.report.run}"),
        tag("style", style),
    )
    body = tag(
        "body", tag("main", (part(run) for part in _PARTS)), tag("div", id="tip", hidden=""), tag("script", script)
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n".encode(errors="backslashreplace")


def _asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
