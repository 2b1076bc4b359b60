"""`shardflow report`, read in a real browser."""

import json
import re
import shutil
import signal
from pathlib import Path

import pytest
from tests.project import dataset, python, workflow
from tests.report.browser import chromium
from tests.report.made_up import MadeUp, task
from tests.support import wait_until

from shardflow.api.runs import RunReport
from shardflow.api.stream import BurstReport, Problem, StreamReport
from shardflow.cli.page.document import page
from shardflow.report.analysis import analyse

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;<!-- ${x} .a"
ONE = {"name": "one", "sql": "SELECT 1 AS one"}
PIXELS_OF = """(name => {
    const canvas = document.querySelector("canvas");
    const wanted = getComputedStyle(canvas).getPropertyValue("--" + name).slice(1) + "ff";
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const pixels = new DataView(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
    let count = 0;
    for (let at = 0; at < pixels.byteLength; at += 4) count += pixels.getUint32(at) === parseInt(wanted, 16);
    return count;
})"""


@pytest.fixture(scope="module")
def _chromium(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def browser(_chromium):
    yield _chromium
    assert not _chromium.problems()
    assert _chromium.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def show(browser, tmp_path):
    def show(analysis, **window):
        (tmp_path / "page.html").write_bytes(page(analysis))
        browser.open(tmp_path / "page.html", **window)

    return show


def written(project, *arguments):
    return project.folder / project.cli("report", *arguments).strip()


def pixels(browser, colour):
    return browser.evaluate(f"{PIXELS_OF}('{colour}')")


def sections(browser):
    return browser.evaluate("[...document.querySelectorAll('section')].map(each => each.id)")


def moved_run():
    run = MadeUp(task("first"), task("second", "first"))
    run.period("first", 0, 6)
    run.job("first", 0, 2, 4, "lost", reason="WorkerLost", job=7)
    run.job("first", 4, 4, 6, worker="pod-b", job=7)
    run.period("second", 6, 10)
    run.job("second", 6, 6, 10, worker="pod-b", reading=1, computing=3, rows=1234, bytes=2048)
    return run.analysis(10)


def test_a_failed_run_shows_its_traceback_with_names_as_text_and_no_secret(project, browser):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "api"}, "stringData": {"token": "hunter2!"}}
    env = [
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}},
        {"name": "PLAIN", "value": "not-for-the-page"},
    ]
    keys = {"name": "keys\u202e\x1b", "keys": ["k"], "python": python("def run(text):\n    return [{'k': text}]")}
    source = "import os\ndef run(k):\n    raise ValueError(k + os.environ['TOKEN'])"
    body = {"name": HOSTILE, "inputs": {"t": {"task": keys["name"]}}, "map": {}, "python": python(source), "env": env}
    body["retries"] = {"limit": 1, "backoff": "1ms"}
    report = project.attempt(secret, workflow(keys, body, task("never", HOSTILE), parameters={"text": HOSTILE}))
    path = written(project, "flow")
    assert path.name == f"flow-{report.run}.html"
    assert not re.search("hunter2|not-for-the-page|\u202e|\x1b", path.read_text(encoding="utf-8"))

    browser.open(path)
    assert browser.texts("#failure .message") == [f"ValueError: {HOSTILE}***"]
    assert browser.texts("#failure dd") == [HOSTILE, report.failure.key, "TaskFailed"]
    assert "raise ValueError(k + " in browser.texts("#failure pre")[0]
    assert browser.texts(".parameters li") == [f"text = {HOSTILE}"]
    assert browser.texts("#tasks .task") == ["keys\\u202e\\x1b", HOSTILE, "never"]
    assert browser.texts("#tasks .state") == ["Succeeded", "Failed", "Not run"]
    assert browser.texts("#setbacks td:last-child") == ["retried on driver: failed", "not tried again"]
    browser.click(".node.failed")
    assert browser.texts("#tip")[0].startswith(f"{HOSTILE}\nPython Map")
    assert browser.texts("#picked") == [f"{HOSTILE} ✕"]
    assert browser.evaluate("[document.images.length, document.scripts.length]") == [0, 2]
    assert pixels(browser, "retrying")


def test_the_page_s_policy_refuses_any_other_script_style_or_load(show, browser):
    show(moved_run())
    refused = browser.evaluate("""new Promise(done => {
        const refused = [];
        addEventListener("securitypolicyviolation", e => refused.push(e.effectiveDirective) == 3 && done(refused));
        document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"}));
        document.body.insertAdjacentHTML("beforeend", '<style>p {color: red}</style><img src="data:,">');
        setTimeout(done, 5000, refused);
    })""")
    assert sorted(refused) == ["img-src", "script-src-elem", "style-src-elem"]
    assert browser.evaluate("window.ran") is None
    show(moved_run())


def test_the_timeline_explains_zooms_picks_and_recolours(show, browser):
    show(moved_run())
    assert browser.texts("#setbacks td:last-child") == ["moved to pod-b: done"]
    assert browser.texts(".uses .waiting b") == ["2.00s"]
    box = browser.box("canvas")
    x, y = box["x"] + 0.9 * box["width"], box["bottom"] - 20
    browser.mouse("Moved", x, y)
    assert re.fullmatch(
        r"second\ndone, on pod-b\ntook 4\.00s.*\nread 1,234 rows, 2 KiB\nReading 1\.00s\nComputing 3\.00s",
        browser.texts("#tip")[0],
    )
    computing = pixels(browser, "computing")
    assert pixels(browser, "reading") == pytest.approx(computing / 5, rel=0.15)

    for action, at in (("Pressed", x), ("Moved", x + 50), ("Released", x + 50)):
        browser.mouse(action, at, y)
    assert pixels(browser, "computing") > 1.5 * computing
    assert not pixels(browser, "reading")
    browser.click("#whole-run")
    assert pixels(browser, "computing") == pytest.approx(computing, rel=0.02)

    browser.click('.node[data-task="first"]')
    assert pixels(browser, "retrying")
    assert not pixels(browser, "reading")
    browser.click("#picked")
    browser.click('[data-colour="cluster"]')
    assert pixels(browser, "c1") > computing
    assert not pixels(browser, "computing")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_text_is_legible_in_both_themes_and_on_a_phone(show, browser, theme):
    def luminance(colour):
        channels = [int(part) / 255 for part in re.findall(r"\d+", colour)]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return sum(weight * channel for weight, channel in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    show(moved_run(), theme=theme, width=400)
    card = luminance(browser.evaluate("getComputedStyle(document.querySelector('section')).backgroundColor"))
    assert (card > 0.5) == (theme == "light")
    for colour in set(browser.evaluate("[...document.querySelectorAll('main *')].map(e => getComputedStyle(e).color)")):
        darker, lighter = sorted([card, luminance(colour)])
        assert (lighter + 0.05) / (darker + 0.05) > 4.5, colour


def test_the_straggler_among_10_000_partitions_is_named(show, browser):
    run = MadeUp(task("wide"))
    for n in range(10_000):
        start, is_odd = n // 100, n == 9_999
        run.job(
            "wide", 0, start, start + 1 + 40 * is_odd, worker=f"pod-{n % 50}", slot=n // 50 % 2, rows=1 + 99 * is_odd
        )
    run.period("wide", 0, 140)
    show(run.analysis(140))
    assert browser.texts("#skew td")[2:] == ["10,000", "1.00s", "41.0s", "41.0\N{MULTIPLICATION SIGN}", "1", "100"]
    assert "wide is skewed" in browser.texts(".findings li")[-1]
    assert browser.evaluate("document.querySelectorAll('*').length") < 1000
    assert pixels(browser, "computing") > 100_000


@pytest.mark.parametrize(("count", "width"), [(5000, 50), (1000, 1), (1000, 1000)])
def test_a_huge_graph_fits_the_page(show, browser, count, width):
    run = MadeUp(*(task(f"t{n}", *[f"t{n - width}"] * (n >= width)) for n in range(count)))
    for n in range(count):
        run.period(f"t{n}", n // width, n // width + 1, phase="Failed" if n == count - 7 else "Succeeded")
        run.job(f"t{n}", n // width, n // width, n // width + 1, slot=n % width)
    show(run.analysis(count // width))
    assert len(browser.texts(".node")) == count
    assert len(browser.texts(".node.critical")) == count // width
    assert browser.box(".graph")["height"] < 600
    assert browser.texts("#tasks .task")[0] == f"t{count - 7}"
    assert len(browser.texts("tr")) < 70


def test_a_stream_shows_its_bursts_queues_and_problems(show, browser):
    spec = {"stream": {"source": {"uri": "{n}.txt"}}}
    run = MadeUp(task("each", inputs={"file": {"stream": "object"}}, command=["true"]), **spec)
    stream = StreamReport(
        objects=9,
        backlog=4,
        set_aside=1,
        bursts_committed=1,
        queues={"pod-a": 1, "pod-b": 3},
        bursts=[BurstReport(burst=HOSTILE, objects=5, seconds=2, missed_deadline=True)],
        problems=[Problem(subject=HOSTILE, task="each", message=HOSTILE)],
        injected={"extra": "Running"},
    )
    show(run.analysis(5, "Running", stream=stream))
    assert sections(browser) == ["stream", "graph", "tasks"]
    cells = [cell for cell in browser.texts("#stream td") if cell]
    assert cells == [
        HOSTILE,
        "each",
        HOSTILE,
        HOSTILE,
        "late 2.00s",
        "5",
        "pod-b",
        "3",
        "pod-a",
        "1",
        "extra",
        "Running",
    ]


def test_a_run_that_has_not_started_says_why(show, browser):
    show(analyse(RunReport(name="flow", run="one", waiting="the quota is used up"), None, None))
    assert browser.texts("header .notice") == ["This run has not started: the quota is used up"]


def test_a_run_can_be_read_while_it_goes_and_once_it_is_cancelled(project, browser):
    with project.start("run", project.manifest(workflow(task("nap", command=["sleep", "60"])))) as process:
        try:
            wait_until(
                lambda: any(b"running" in f.read_bytes() for f in Path(project.store).glob("runs/*/*/timeline.json"))
            )
            browser.open(written(project, "flow"))
        finally:
            process.send_signal(signal.SIGINT)
    assert "still going" in browser.texts("header .notice")[0]
    assert pixels(browser, "unfinished")
    browser.open(written(project, "flow"))
    assert browser.texts("#failure h2, .title .state") == ["Cancelled", "Why it stopped"]
    assert pixels(browser, "unfinished")


def test_a_run_stored_before_timelines_still_opens(project, browser):
    shutil.copytree(Path(__file__).with_name("without-timeline"), Path(project.store, "runs/flow/old"))
    browser.open(written(project, "flow"))
    assert "no timeline" in browser.texts("header .notice")[0]
    assert sections(browser) == ["graph", "critical-path", "tasks", "datasets"]
    assert browser.texts("#critical-path .task") == ["one", "two"]


def test_an_earlier_run_an_ingest_and_each_place_to_write(any_project):
    project = any_project
    project.file("rows.csv", "k\n1\n")
    first = project.run(dataset("rows", ["k"], source={"uri": "rows.csv"}), workflow(ONE))
    second = project.run(workflow(ONE))
    assert second.run in written(project, "flow", "-o", "latest.html").read_text(encoding="utf-8")
    assert written(project, "flow", "--run", first.run, "-o", ".").name == f"flow-{first.run}.html"
    assert "Ingesting" in project.cli("report", "rows", "-o", "-")


def test_bad_input_is_explained_and_a_damaged_timeline_is_left_out(project):
    assert "has no runs" in project.cli("report", "flow", code=2)
    folder = Path(project.store, "runs/flow", project.run(workflow(ONE)).run)
    assert "cannot write no/such.html" in project.cli("report", "flow", "-o", "no/such.html", code=2)
    assert "status -o json" in project.cli("report", "flow", "-o", "json", code=2)
    timeline, report = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("timeline", "report"))
    for damage in ({"format": 2}, {"names": []}):
        (folder / "timeline.json").write_text(json.dumps(timeline | damage))
        output, errors = project.start("report", "flow", "-o", "-").communicate()
        assert "has no timeline" in output
        assert "timeline.json is damaged or from a newer Shardflow" in errors
    (folder / "report.json").write_text(json.dumps(report | {"run": "../../outside"}))
    assert "is damaged" in project.cli("report", "flow", code=2)
