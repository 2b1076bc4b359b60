import io

from rich.console import Console
from tests.cli.terminal import Terminal
from tests.project import PROGRAM, dataset, python, workflow
from tests.support import wait_until

from shardflow.api.runs import RunReport, RunRequest, TaskReport
from shardflow.cli.progress import live_tree
from shardflow.cli.tree import branches, needs_of
from shardflow.planning.graph import build_graph


def step(name, *after, **fields):
    return {"name": name, "after": list(after)} | (fields or {"sql": "SELECT 1"})


def request(*tasks, **called):
    specs = {name: document["spec"] for name, document in called.items()}
    return RunRequest(name="flow", run="one", workflow=workflow(*tasks)["spec"], called=specs)


def drawn(asked, running, height):
    names = build_graph(asked.workflow, asked.called).nodes
    tasks = {name: TaskReport(phase="Running" if name in running else "Succeeded") for name in names}
    console = Console(file=io.StringIO(), width=80)
    console.print(live_tree(RunReport(name="flow", run="one", tasks=tasks), needs_of(asked), height))
    return console.file.getvalue().splitlines()


def test_a_step_hangs_under_the_last_it_needs_and_names_the_others():
    asked = request(
        step("a"),
        step("call", "a", workflow={"name": "inner"}),
        step("b", "a"),
        step("c", "b"),
        step("join", "call", "c"),
        inner=workflow(step("x"), step("y", "x")),
    )
    shown = [*build_graph(asked.workflow, asked.called).nodes, "publish out"]
    assert [(each.guide + each.name, each.also_after) for each in branches(shown, needs_of(asked))] == [
        ("a", []),
        ("├ call", []),
        ("│ └ call/x", []),
        ("│   └ call/y", []),
        ("└ b", []),
        ("  └ c", []),
        ("    └ join", ["call"]),
        ("      └ publish out", []),
    ]


def test_a_long_chain_fits_the_screen_and_shows_what_is_running():
    chain = request(step("t0"), *(step(f"t{n}", f"t{n - 1}") for n in range(1, 2000)))
    lines = drawn(chain, {"t1500"}, 24)
    assert len(lines) <= 24
    assert ["t1500", "Running", "after", "t1499"] in [line.split() for line in lines]
    assert lines[-1] == "… and 1,980 more"


def test_names_are_neither_markup_nor_control_codes():
    [_, _, line] = drawn(request(step("[red]a\x1b[2J\nb")), (), 24)
    assert line.startswith(r"[red]a\x1b[2J\nb")


def test_watch_follows_another_process_s_run_on_a_terminal(project):
    project.file("rows.csv", "k\n1\n")
    gate = project.folder / "gate"
    held = python(f"import os, time\ndef run():\n while not os.path.exists({str(gate)!r}): time.sleep(0.05)")
    tasks = step("first", sql="FROM t", inputs={"t": {"dataset": "rows"}}), step("held", "first", python=held)
    manifest = project.manifest(
        dataset("rows", ["k"], source={"uri": "rows.csv"}), workflow(*tasks, step("end", "held"))
    )
    with project.start("run", manifest):
        try:
            wait_until(lambda: list(project.folder.glob("store/runs/flow/*/report.json")))
            with Terminal([PROGRAM, "status", "flow", "--watch", "--store", project.store]) as terminal:
                terminal.wait_for(
                    r"ingest rows +Succeeded.*\n└ first +Succeeded.*\n  └ held +Running.*\n    └ end +Pend"
                )
                gate.touch()
                terminal.wait_for("dataset out: version 0")
                assert terminal.process.wait() == 0
        finally:
            gate.touch()
    assert "name its workflow" in project.cli("status", "--watch", code=2)
