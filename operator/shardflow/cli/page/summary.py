"""The top of the page: how the run ended, its main figures, and what stands out."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC

from shardflow.api.quantities import format_size
from shardflow.api.runs import ENDED
from shardflow.cli.page.markup import Content, Markup, bar, duration, percent, section, shortened, tag, tiles
from shardflow.cli.page.vocabulary import USES, state, task_name
from shardflow.cli.text import counted
from shardflow.report.analysis import Analysis
from shardflow.report.makespan import Use

_LONGEST_PARAMETER = 200
_MOST_SKEWS = 2
_NOTABLE_SHARE = 0.25
_NOTABLE_SECONDS = 1
_ADVICE: dict[Use, str] = {
    "waiting": "workers.keepWarm keeps pods from one run to the next.",
    "starting": "Fewer, larger jobs pay it less often.",
    "reading": "An input with columns or where reads less.",
    "shuffling": "A Reduce by the dataset's partition key needs no shuffle.",
    "ingest": "The next run reads only new or changed files.",
}


def heading(run: Analysis) -> Markup:
    report = run.report
    started = f" · started {report.started_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if report.started_at else ""
    parameters = (
        tag("li", tag("span.faint", name, " = "), shortened(value, _LONGEST_PARAMETER))
        for name, value in report.parameters.items()
    )
    return tag(
        "header",
        tag("p.brand", "Shardflow run report"),
        tag("div.title", tag("h1", report.name), state(report.phase)),
        tag("p.lead", f"run {report.run}{started}"),
        tag("ul.parameters", parameters) if report.parameters else None,
        tiles(_figures(run)) if report.started_at else None,
        (tag("p.notice", text) for text in _notices(run)),
    )


def _figures(run: Analysis) -> Iterator[tuple[str, str, str]]:
    report = run.report
    steps = [task.report for task in run.tasks.values()] or list(report.activities.values())
    late = run.seconds_before_start
    yield (
        "Makespan" if report.phase in ENDED else "Running for",
        duration(report.makespan_seconds),
        f"after {duration(late)} to start" if late >= _NOTABLE_SECONDS else "",
    )
    if run.tasks:
        states = Counter(task.state.lower() for task in run.tasks.values())
        others = ", ".join(f"{count:,} {name}" for name, count in states.items() if name != "succeeded")
        clusters = len({task.cluster for task in run.tasks.values()} - {0})
        yield "Tasks", f"{len(run.tasks):,}", others or f"in {counted(clusters, 'cluster')}"
    if not run.is_stream:
        total, done, reused = (sum(getattr(s, count) for s in steps) for count in ("partitions", "done", "reused"))
        yield "Partitions", f"{total:,}", f"{done:,} done" if done < total else f"{reused:,} reused" * bool(reused)
    moves = counted(report.migrations, "migration") * bool(report.migrations)
    yield "Workers", f"{report.workers:,}", moves or "only the driver" * (not report.workers)
    shuffled = sum(step.bytes_shuffled for step in steps)
    if report.input_bytes:
        yield "Input", format_size(report.input_bytes), f"{format_size(shuffled)} shuffled" * bool(shuffled)
    elif shuffled:
        yield "Shuffled", format_size(shuffled), ""


def _notices(run: Analysis) -> Iterator[str]:
    report = run.report
    if report.phase == "Pending":
        yield f"This run has not started{f': {report.waiting}' if report.waiting else '.'}"
    elif report.phase not in ENDED:
        shown = f"its first {duration(run.seconds)}" if run.timeline else "no timeline yet"
        yield f"This run is still going, and the page shows {shown}. Write the report again for a later view."
    elif report.started_at and not run.timeline:
        yield "This run has no timeline, so the page shows only the totals of its tasks."


def failure(run: Analysis) -> Content:
    if not (why := run.report.failure):
        return None
    task = run.tasks.get(why.task or "")
    facts = {"Task": task_name(task) if task else why.task, "Key": why.key, "Reason": why.reason}
    is_cancelled = run.report.phase == "Cancelled"
    return tag(
        "section.failure" + ".mild" * is_cancelled,
        tag("h2", "Why it stopped" if is_cancelled else "What failed"),
        tag("p.message", why.message),
        tag("dl.facts", (tag("div", tag("dt", name), tag("dd", fact)) for name, fact in facts.items() if fact)),
        tag("pre", why.traceback.strip("\n")) if why.traceback else None,
        id="failure",
    )


def makespan(run: Analysis) -> Content:
    if not run.uses:
        return None
    parts, start = [], 0.0
    for use, seconds in run.uses.items():
        tip = f"{USES[use][0]}\n{duration(seconds)}, {percent(seconds, run.seconds)}: {USES[use][1]}"
        parts.append(bar(use, start, start + seconds, run.seconds, data_tip=tip))
        start += seconds
    legend = (
        tag(
            f"li.{use}",
            tag("span.key", USES[use][0]),
            tag("b", duration(seconds)),
            tag("span.faint", percent(seconds, run.seconds)),
            data_tip=f"{USES[use][0]}\n{USES[use][1]}",
        )
        for use, seconds in run.uses.items()
    )
    findings = [tag("li", finding) for finding in _findings(run)]
    return section(
        "makespan",
        "Where the time went",
        "Each moment is shared among the jobs running then, so the parts add up to the makespan.",
        tag("svg.bars.whole", parts, role="img", aria_label="The makespan by use, as listed below"),
        tag("ul.uses", legend),
        tag("ul.findings", findings),
    )


def _findings(run: Analysis) -> Iterator[Content]:
    use, seconds = max(run.uses.items(), key=lambda pair: pair[1])
    advice = _ADVICE.get(use, "") if seconds >= _NOTABLE_SECONDS else ""
    yield tag("b", USES[use][0]), f" took the most, {percent(seconds, run.seconds)}: {USES[use][1]}. ", advice
    longest = max((link for link in run.path if link.is_task), key=lambda link: link.seconds, default=None)
    if longest and len(run.tasks) > 1 and longest.seconds > _NOTABLE_SHARE * run.seconds:
        share = f"{duration(longest.seconds)}, {percent(longest.seconds, run.seconds)} of the makespan"
        share += f", of which it was queued for {duration(longest.waited)}" * (longest.waited > longest.seconds / 4)
        yield "The longest task on the critical path is ", task_name(run.tasks[longest.name]), f": {share}."
    queued = sum(link.waited for link in run.path) - run.uses.get("waiting", 0)
    if queued > max(_NOTABLE_SECONDS, _NOTABLE_SHARE * run.seconds):
        yield f"The critical path stood {duration(queued)} in the queue behind other jobs: more workers may shorten it."
    for skew in [skew for skew in run.skews if skew.matters and skew.task in run.tasks][:_MOST_SKEWS]:
        cause = (
            f"It read {counted(skew.slowest_rows, 'row')} against {skew.median_rows:,}: look for one very large key."
            if skew.is_from_data
            else "It read about the usual number of rows: look for a slow key, or a slow worker."
        )
        times = f"its slowest job took {duration(skew.slowest)}, {skew.ratio:,.0f} times the median"
        yield task_name(run.tasks[skew.task]), f" is skewed: {times}. {cause}"
    if run.setbacks:
        sequels = Counter(setback.sequel for setback in run.setbacks)
        tries = (
            "1 try failed or was lost" if len(run.setbacks) == 1 else f"{len(run.setbacks):,} tries failed or were lost"
        )
        lost = duration(sum(setback.entry.seconds for setback in run.setbacks))
        then = "".join(f"; {count:,} {sequel}" for sequel, count in sequels.items() if sequel)
        yield tag("a", tries, href="#setbacks"), f", with {lost} of work{then}."
