"""The part of the page that only a stream has: its objects, bursts, queues and problems."""

from collections.abc import Iterator

from shardflow.api.quantities import format_size
from shardflow.api.stream import StreamReport
from shardflow.cli.page.markup import Content, bar, duration, section, table, tag, tiles
from shardflow.cli.text import counted
from shardflow.report.analysis import Analysis

_MOST_QUEUES = 30


def stream(run: Analysis) -> Content:
    if not (counts := run.report.stream):
        return None
    rate = (counts.objects - counts.backlog) / (run.report.makespan_seconds or 1)
    figures = [
        ("Objects", f"{counts.objects:,}", f"{counts.backlog:,} unfinished, {counts.set_aside:,} set aside"),
        ("Objects a second", f"{rate:,.1f}", "over the whole run"),
        (
            "Bursts committed",
            f"{counts.bursts_committed:,}",
            f"{counts.bursts_open:,} open, {counts.bursts_failed:,} failed",
        ),
        ("Missed deadlines", f"{counts.missed_deadlines:,}", ""),
        (
            "Extra traffic",
            f"{counts.extra_traffic:.1%}",
            f"{format_size(counts.moved_bytes)}, {counted(counts.control_messages, 'message')}",
        ),
    ]
    parts = ((tag("h3", title), content) for title, content in _parts(counts))
    return section("stream", "Stream", None, tiles(figures), parts)


def _parts(counts: StreamReport) -> Iterator[tuple[str, Content]]:
    if counts.problems:
        rows = ([each.subject, each.task, each.message] for each in counts.problems)
        left_out = counts.set_aside + counts.bursts_failed - len(counts.problems)
        yield "Problems", table(["Object or burst", "Task", "What went wrong"], rows, left_out)
    if counts.bursts:
        slowest = max(burst.seconds for burst in counts.bursts)
        bursts: Iterator[list[Content | int]] = (
            [
                burst.burst or "all objects",
                tag(
                    f"svg.bars.{'retrying' if burst.missed_deadline else 'computing'}",
                    bar("solid", 0, burst.seconds, slowest),
                ),
                [tag("b.alarm", "late ") if burst.missed_deadline else None, duration(burst.seconds)],
                burst.objects,
            ]
            for burst in counts.bursts
        )
        title = "Bursts" if len(counts.bursts) == counts.bursts_committed else f"The latest {len(counts.bursts)} bursts"
        yield title, table(["Burst", "", ">From arrival to commit", ">Objects"], bursts)
    if counts.backlog and counts.queues:
        longest = sorted(counts.queues.items(), key=lambda queue: -queue[1])
        queues: Iterator[list[Content | int]] = (
            [name, tag("svg.bars.waiting", bar("solid", 0, depth, longest[0][1])), depth]
            for name, depth in longest[:_MOST_QUEUES]
        )
        yield "Queues", table(["Worker", "", ">Objects"], queues, len(longest) - _MOST_QUEUES)
    if counts.injected:
        yield "Injected analyses", table(["Analysis", "State"], counts.injected.items())
