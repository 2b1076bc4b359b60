"""The timeline, a lane for each slot of each worker. The page's script draws it from the data written here."""

import json

from shardflow.cli.page.markup import Content, Markup, section, tag, visible
from shardflow.cli.page.vocabulary import USES, cluster_colour
from shardflow.execution.timeline import Timeline
from shardflow.report.analysis import Analysis
from shardflow.report.makespan import uses_of


def lanes(run: Analysis) -> Content:
    if not run.timeline or not run.timeline.entries:
        return None
    entries = run.timeline.entries
    tries = sum(entry.tries for entry in entries)
    shown = {use for entry in entries if entry.worker for use, seconds in uses_of(entry).items() if seconds}
    sequels = {setback.sequel for setback in run.setbacks}
    lead = [
        "The jobs that prepared the stream and committed its bursts. Its objects are not recorded one by one. "
        * run.is_stream,
        "A lane for each slot of each worker. Drag across it to zoom in.",
        f" Short neighbours among its {tries:,} tries are shown merged." * (tries > len(entries)),
    ]
    controls = tag(
        "div.controls",
        tag("span.faint", "Colour by"),
        tag("button", "activity", type="button", data_colour="use", aria_pressed="true"),
        tag("button", "cluster", type="button", data_colour="cluster", aria_pressed="false"),
        tag("button", "Show the whole run", type="button", id="whole-run", hidden=""),
        tag("button", type="button", id="picked", hidden=""),
    )
    legend = tag(
        "ul.legend",
        (tag(f"li.key.by-use.{use}", label) for use, (label, _) in USES.items() if use in shown),
        tag("li.arrow-key.moved", "Moved") if "moved" in sequels else None,
        tag("li.arrow-key.retried", "Retried") if "retried" in sequels else None,
    )
    return section(
        "timeline",
        "Timeline",
        lead,
        controls,
        tag("canvas", role="img", aria_label="When each job ran on each worker"),
        tag("noscript", tag("p.notice", "The timeline needs JavaScript. The rest of the page does not.")),
        legend,
        tag("script", _data(run, run.timeline), type="application/json", id="lanes"),
    )


def _data(run: Analysis, timeline: Timeline) -> Markup:
    names, uses = timeline.names, {use: n for n, use in enumerate(USES)}
    workers = {worker.name: n for n, worker in enumerate(run.workers)}
    entries = sorted(timeline.entries, key=lambda entry: entry.start)
    places = {entry: n for n, entry in enumerate(entries)}
    data = {
        "seconds": run.seconds,
        "names": [visible(name) for name in names],
        "colours": [cluster_colour(run.tasks[name]) if name in run.tasks else "c0" for name in names],
        "uses": [(use, label) for use, (label, _) in USES.items()],
        "workers": [(visible(worker.name), worker.slots) for worker in run.workers],
        "tries": [
            [
                *(e.task, e.kind, workers.get(names[e.worker], -1), e.slot, e.queued, e.start, e.end),
                *(e.outcome, e.reason, e.rows, e.bytes, e.tries),
                [(uses[use], round(seconds, 5)) for use, seconds in uses_of(e).items() if seconds],
            ]
            for e in entries
        ],
        "arrows": [(places[s.entry], places[s.next_try], s.sequel) for s in run.setbacks if s.sequel and s.next_try],
    }
    return Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))
