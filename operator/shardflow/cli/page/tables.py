"""The parts of the page that are tables: the critical path, skew, setbacks, workers, tasks and datasets."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from shardflow.api.quantities import format_size
from shardflow.api.runs import ENDED
from shardflow.cli.page.markup import Content, Markup, bar, duration, percent, section, table, tag
from shardflow.cli.page.vocabulary import cluster_colour, state, task_name
from shardflow.cli.text import counted
from shardflow.report.analysis import Analysis
from shardflow.report.critical import Interval, Link
from shardflow.report.setbacks import Setback
from shardflow.report.skew import Skew

_MOST_LINKS = 12
_MOST_SKEWS = 10
_MOST_ROWS = 30
_LEAST_LINK_SHARE = 0.02
_FINEST_GAP = 0.002
_URGENCY = {"Failed": 0, "Running": 1}


def critical_path(run: Analysis) -> Content:
    if not any(link.is_task for link in run.path):
        return None
    least = _LEAST_LINK_SHARE * run.seconds if len(run.path) > _MOST_LINKS else 0
    longest = {link for link in sorted(run.path, key=lambda link: -link.seconds)[:_MOST_LINKS] if link.seconds >= least}
    rows = [
        _path_row(run, links)
        for is_named, group in groupby(run.path, longest.__contains__)
        for links in ([[link] for link in group] if is_named else [list(group)])
    ]
    total, steps = duration(sum(link.seconds for link in run.path)), counted(len(run.path), "step")
    lead = (
        f"The chain that decided when the run ended: {steps}, {total} of its {duration(run.seconds)}. "
        "A bar is solid while the step had a job running."
        if run.timeline
        else f"The longest chain, by the time each task took: {steps}, {total}."
    )
    return section("critical-path", "Critical path", lead, table(["Step", "", ">Queued", ">Took", ">Share"], rows))


def _path_row(run: Analysis, links: Sequence[Link]) -> list[Content]:
    task = run.tasks[links[0].name] if len(links) == 1 and links[0].is_task else None
    others = links[0].name if len(links) == 1 else tag("span.faint", f"{len(links):,} shorter steps")
    colour, seconds = cluster_colour(task) if task else "c0", sum(link.seconds for link in links)
    whole = (links[0].start, links[-1].end)
    running = [interval for link in links for interval in link.running] if run.timeline else [whole]
    bars = tag(
        f"svg.bars.{colour}",
        bar("pale", *whole, run.seconds),
        (bar("solid", *interval, run.seconds) for interval in _coarse(running, _FINEST_GAP * run.seconds)),
    )
    waited = duration(sum(link.waited for link in links)) if run.timeline else ""
    return [task_name(task) if task else others, bars, waited, duration(seconds), percent(seconds, run.seconds)]


def _coarse(intervals: Sequence[Interval], gap: float) -> list[Interval]:
    """Without the gaps that are too narrow to see."""
    joined: list[Interval] = []
    for start, end in intervals:
        joined.append((joined.pop()[0] if joined and start - joined[-1][1] < gap else start, end))
    return joined


def skew(run: Analysis) -> Content:
    skews = [each for each in run.skews if each.task in run.tasks]
    if not skews:
        return None
    rows: Iterator[list[Content | int]] = (
        [
            task_name(run.tasks[each.task]),
            _profile(each, cluster_colour(run.tasks[each.task])),
            each.jobs,
            duration(each.median),
            tag("span", duration(each.slowest), data_tip=f"The slowest job\nran on {each.slowest_worker}"),
            _ratio(each),
            f"{each.median_rows:,}",
            f"{each.slowest_rows:,}",
        ]
        for each in skews[:_MOST_SKEWS]
    )
    header = ["Task", "Jobs, slowest first", ">Jobs", ">Median", ">Slowest", ">Skew", ">Median rows", ">Slowest's rows"]
    lead = "A task ends with its slowest job. An even block is good; a spike on the left keeps other workers idle."
    return section("skew", "Partition skew", lead, table(header, rows, len(skews) - _MOST_SKEWS))


def _ratio(skew: Skew) -> Content:
    ratio = f"{skew.ratio:,.1f}\N{MULTIPLICATION SIGN}"
    if skew.matters:
        return tag("b.alarm", ratio)
    tip = "A cold start\nThe slowest job was the first in its slot, which also pays for imports."
    return [tag("span.note", "cold start ", data_tip=tip) if skew.is_cold_start and skew.ratio > 2 else None, ratio]


def _profile(skew: Skew, colour: str) -> Markup:
    heights = [max(3, 100 * seconds / skew.slowest) for seconds in skew.profile]
    columns = (tag("rect.solid", x=n, y=100 - high, width=0.85, height=high) for n, high in enumerate(heights))
    return tag(f"svg.profile.{colour}", columns, viewBox=f"0 0 {len(heights)} 100", preserveAspectRatio="none")


def setbacks(run: Analysis) -> Content:
    if not run.setbacks or not run.timeline:
        return None
    names = run.timeline.names

    def row(setback: Setback) -> list[Content]:
        entry, name = setback.entry, names[setback.entry.task]
        sequel = "not tried again" if run.report.phase in ENDED else ""
        if setback.next_try:
            then = f"{setback.sequel} {'to' if setback.sequel == 'moved' else 'on'} {names[setback.next_try.worker]}"
            sequel = f"{then}: {setback.next_try.outcome}" if setback.sequel else "queued again"
        elif setback.resumed > entry.end:
            sequel = "a new driver took over"
        task = task_name(run.tasks[name]) if name in run.tasks else name
        return [duration(entry.end), task, names[entry.worker], setback.reason, duration(entry.seconds), sequel]

    header = [">At", "Task", "Worker", "Reason", ">Work lost", "Then"]
    listed = table(header, map(row, run.setbacks[:_MOST_ROWS]), len(run.setbacks) - _MOST_ROWS)
    return section("setbacks", "Retries and migrations", None, listed)


def workers(run: Analysis) -> Content:
    if not run.workers or run.is_stream:
        return None

    def rows() -> Iterator[list[Content | int]]:
        for worker in run.workers[:_MOST_ROWS]:
            busy = worker.busy_seconds / worker.slots
            meter = tag("svg.bars.c0", bar("solid", 0, busy, run.seconds))
            yield [
                worker.name,
                meter,
                percent(busy, run.seconds),
                worker.slots,
                worker.tries,
                duration(worker.first_start),
            ]

    header = ["Worker", "", ">Busy", ">Slots used", ">Jobs", ">First job at"]
    return section("workers", "Workers", None, table(header, rows(), len(run.workers) - _MOST_ROWS))


def tasks(run: Analysis) -> Content:
    if not run.tasks:
        return None
    shown, lead = list(run.tasks.values()), None
    if len(shown) > _MOST_ROWS:
        shown.sort(key=lambda task: (_URGENCY.get(task.state, len(_URGENCY)), -task.report.task_seconds))
        lead = ["Those that failed, then those with the most work. ", tag("code", "status"), " lists them all."]
    rows: Iterator[list[Content | int]] = (
        [
            task_name(task),
            [task.kind, tag("span.faint", f", fused into {done.fused_into}") if done.fused_into else None],
            state(task.state),
            done.partitions if done.done == done.partitions else f"{done.done:,}/{done.partitions:,}",
            done.reused,
            done.retried,
            None if done.fused_into else done.rows,
            format_size(done.bytes_shuffled) if done.bytes_shuffled else 0,
            duration(done.task_seconds) if done.task_seconds else 0,
            duration(done.makespan_seconds) if done.makespan_seconds else 0,
        ]
        for task in shown[:_MOST_ROWS]
        for done in [task.report]
    )
    parts = ">Objects" if run.is_stream else ">Partitions"
    header = ["Task", "Kind", "State", parts, ">Reused", ">Retried", ">Rows out", ">Shuffled", ">Work", ">Took"]
    return section("tasks", "Tasks", lead, table(header, rows, len(shown) - _MOST_ROWS))


def datasets(run: Analysis) -> Content:
    if not run.report.datasets:
        return None
    rows: Iterator[list[Content | int]] = (
        [name, str(each.version), each.rows, format_size(each.bytes), format_size(each.stored_bytes), each.files]
        for name, each in run.report.datasets.items()
    )
    return section(
        "datasets", "Datasets", None, table(["Dataset", ">Version", ">Rows", ">Size", ">Stored", ">Files"], rows)
    )
