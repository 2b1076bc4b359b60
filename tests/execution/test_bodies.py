import base64
import zipfile
from datetime import date

import pytest
from tests.project import dataset, python, resource, workflow
from tests.wheels import tiny_wheel

ROWS = {"t": {"dataset": "rows"}}
HOSTILE = 'it\'s "q" $(touch pwned) `touch pwned` {{ x }} ${HOME} ; -- é\\n\nline two\n'


@pytest.fixture
def project(project):
    project.write("rows", [{"k": "a", "x": 1}, {"k": "b", "x": 2}, {"k": "a", "x": 3}], ["k"])
    return project


def task(name, source=None, **fields):
    return {"name": name, **({"python": python(source)} if source else {}), **fields}


def outputs(*names):
    return {name: {"task": name, "dataset": name} for name in names}


def test_tables_arrive_as_their_annotation_asks(project):
    source = """
        from __future__ import annotations
        import pandas as pd, polars as pl, pyarrow as pa
        def run(a, b: pd.DataFrame, c: pa.Table, d: pl.LazyFrame, e: list[dict], f: pd.DataFrame | None, k, other=7):
            kinds = [f"{type(t).__module__.split('.')[0]}.{type(t).__name__}" for t in (a, b, c, d, e, f)]
            return {"kinds": kinds, "key": k, "sizes": [len(a), len(b), other]}
    """
    project.run(workflow(task("t", source, inputs=dict.fromkeys("abcdef", ROWS["t"]), map={"over": "a"})))
    kinds = ["polars.DataFrame", "pandas.DataFrame", "pyarrow.Table", "polars.LazyFrame", "builtins.list"]
    assert project.tuples()[0] == ("a", [*kinds, "pandas.DataFrame"], "a", [2, 3, 7])


@pytest.mark.parametrize(
    ("returned", "rows"),
    [
        ("t['x'].sum()", [("a", 4), ("b", 2)]),
        ("t", [("a", 1), ("a", 3), ("b", 2)]),
        ("t.to_pandas()[['x']].iloc[::-1]", [("a", 3), ("a", 1), ("b", 2)]),
        ("t.to_arrow() if k == 'a' else None", [("a", 1), ("a", 3)]),
        ("({'n': n} for n in range(len(t) - 1))", [("a", 0)]),
        ("None", []),
        ("[x for x in t['x'] if x > 2]", [("a", 3)]),
        ("[__import__('collections').namedtuple('R', 'n f')(len(t), 0.5)]", [("a", 2, 0.5), ("b", 1, 0.5)]),
        ("t.to_pandas()['x'].agg(['min'])", [("a", "min", 1), ("b", "min", 2)]),
        ("{'n': [{'v': 1}] if k == 'a' else [{'v': 2.5}, None]}", [("a", [{"v": 1}]), ("b", [{"v": 2.5}, None])]),
    ],
)
def test_what_a_function_may_return(project, returned, rows):
    project.run(workflow(task("t", f"def run(t, k): return {returned}", inputs=ROWS, map={})), workers=1)
    assert project.tuples() == rows


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def run(t): return {'k': 'other'}", "a key cannot change"),
        ("def run(tt): return 1", "did you mean 't'"),
        ("def rnu(t): return 1", "did you mean 'rnu'"),
        ("def run(t, k): return {'v': 1 if k == 'a' else 'one'}", "integer and string"),
        ("def run(t): return object()", "cannot store"),
        ("def run(k): return {'K': k.upper()}", "differ at most in case"),
        ("def run(k): return {'n' if k == 'a' else 'N': 1}", "differ at most in case"),
        ("def run(k): return {'n': {'x': 1.5 if k == 'a' else True}}", "boolean and double"),
        ("import polars as pl\ndef run(): return pl.DataFrame({'a': [object()]})", "holds Python objects"),
        (
            "from datetime import *\ndef run(k): return datetime(2026, 1, 1, tzinfo=UTC if k == 'b' else None)",
            "timestamp and timestamptz",
        ),
    ],
)
def test_mistakes_in_a_function_are_named(project, source, message):
    assert message in project.fail(workflow(task("t", source, inputs=ROWS, map={})), workers=1).message


def test_batch_gets_whole_partitions_and_must_keep_their_keys(project):
    def batch(code):
        return workflow({"name": "t", "inputs": ROWS, "map": {}, "python": python(code, batch=True)})

    project.run(batch("def run(t): return t.group_by('k').len()"))
    assert project.tuples() == [("a", 2), ("b", 1)]
    assert "k='z'" in project.fail(batch("def run(t): return {'k': 'z'}")).message


def test_all_four_kinds_of_data_flow_through_named_ports(project):
    make = """
        def run(output):
            (output / "note.txt").write_text("hello")
            return {"count": 2, "note": output / "note.txt", "rows": [{"k": "a", "w": 10}, {"k": "b", "w": 20}]}
    """
    ports = {name: {"task": "make", "port": name} for name in ("count", "note", "rows")}
    script = 'cat "$INPUT_COUNT" "$INPUT_NOTE" > "$OUTPUT_TEXT"; cp "$INPUT_ROWS" "$OUTPUT_COPY"'
    project.run(
        workflow(
            task("make", make, outputs={"count": "scalar", "note": "file", "rows": "table"}),
            task("shell", inputs=ports, command=["sh", "-ec", script], outputs={"text": "scalar", "copy": "table"}),
            task(
                "query",
                inputs=ROWS | {"copy": {"task": "shell", "port": "copy"}, "n": ports["count"]},
                map={},
                sql='SELECT k, sum(x * w * $n) AS total FROM t JOIN "copy" USING (k) GROUP BY k',
            ),
            task(
                "end",
                "def run(sums, text, note): return {'all': list(sums['total']), 'text': text, 'note': note.name}",
                inputs={"sums": {"task": "query"}, "text": {"task": "shell", "port": "text"}, "note": ports["note"]},
            ),
        )
    )
    assert project.tuples() == [([80, 80], "2hello", "note.txt")]


def test_file_inputs_are_paths_tables_or_collections(project):
    project.file("in/one.csv", "n\n1\n2\n")
    project.file("in/deep/two.csv", "n\n3\n")
    look = """
        import polars as pl
        def run(one, folder, parsed: pl.DataFrame):
            return {"one": one.read_text(), "all": sorted(p.name for p in folder.rglob("*.csv")), "n": len(parsed)}
    """
    inputs = {"one": {"file": "in/one.csv"}, "folder": {"file": "in"}, "parsed": {"file": "in"}}
    project.run(
        workflow(
            task("paths", look, inputs=inputs),
            task("table", inputs={"t": {"file": "in"}}, sql="SELECT sum(n) FROM t"),
            task("each", "def run(f): return len(f.read_text())", inputs={"f": {"file": "in"}}, map={}),
            task("sums", inputs={"t": {"file": "in"}}, map={}, sql="SELECT path, sum(n) FROM t GROUP BY path"),
            task("frames", "def run(t: list[dict]): return len(t)", inputs={"t": {"file": "in"}}, map={}),
            task("listed", inputs={"t": {"file": "in", "format": "file"}}, sql="SELECT sum(size) FROM t"),
            outputs=outputs("paths", "table", "each", "sums", "frames", "listed"),
        )
    )
    assert project.tuples("paths") == [("n\n1\n2\n", ["one.csv", "two.csv"], 3)]
    assert project.tuples("table") == [(6,)]
    assert project.tuples("each") == [("deep/two.csv", 4), ("one.csv", 6)]
    assert project.tuples("sums") == [("deep/two.csv", 3), ("one.csv", 3)]
    assert project.tuples("frames") == [("deep/two.csv", 1), ("one.csv", 2)]
    assert project.tuples("listed") == [(10,)]


def test_files_left_in_the_output_folder_are_the_result(project):
    project.run(workflow(task("t", "def run(output): (output / 'f').write_text('x')", inputs=ROWS, map={})))
    assert project.tuples(columns=["path"]) == [("a/f",), ("b/f",)]


def test_each_keys_output_files_are_kept_apart(project):
    project.write("rows", [{"k": key, "x": 0} for key in ("../up", "a/b", "", None, ".")], ["k"])
    project.run(workflow(task("t", inputs=ROWS, map={}, command=["sh", "-c", 'printf %s "$KEY_K" > "$OUTPUT/f"'])))
    project.cli("get", "out", "--to", "back")
    files = list((project.folder / "back").glob("*/f"))
    assert sorted(file.read_text() for file in files) == ["", "", ".", "../up", "a", "a/b", "b"]


def test_typed_parameters(project):
    declared = {"n": 1, "day": {"type": "date"}, "on": {"type": "boolean"}, "list": [1], "text": "5"}
    flow = workflow(task("t", "def run(**given): return {'given': repr(given)}"), parameters=declared)
    project.run(flow, n="7", day="2026-02-03", on="true", list='["x"]')
    expected = {"day": date(2026, 2, 3), "list": ["x"], "n": 7, "on": True, "text": "5"}
    assert project.tuples() == [(repr(expected),)]
    assert "'7.5' is not of type integer" in project.cli("run", "flow", "-p", "n=7.5", code=2)
    assert "parameter 'day' is required" in project.cli("run", "flow", code=2)
    assert "did you mean 'day'" in project.cli("run", "flow", "-p", "dya=1", code=2)


def text_bodies():
    script = ["sh", "-c", 'printf "%s|%s|." "$KEY_K" "$PARAM_TEXT" > "$OUTPUT_SEEN"']
    return script, {
        "sql": {"sql": "SELECT k, k || '|' || $text || '|.' FROM t"},
        "python": {"python": python("def run(k, text): return f'{k}|{text}|.'")},
        "command": {"command": script, "outputs": {"seen": "scalar"}},
        "workflow": {"workflow": {"name": "inner"}},
    }


def check_text_arrives_unchanged(project, bodies):
    script, _ = text_bodies()
    project.write("odd", [{"k": HOSTILE}], ["k"])
    inner = workflow(
        task("t", command=["sh", "-c", script[2].replace("KEY_K", "PARAM_K")], outputs={"seen": "scalar"}),
        name="inner",
        parameters={"text": {}, "k": {}},
        outputs={"seen": {"task": "t"}},
    )
    tasks = [task(name, inputs={"t": {"dataset": "odd"}}, map={}, **body) for name, body in bodies.items()]
    manifest = project.manifest(inner, workflow(*tasks, parameters={"text": {}}, outputs=outputs(*bodies)))
    project.cli("run", manifest, "--workflow", "flow", "-p", f"text={HOSTILE}")
    for name in bodies:
        assert project.tuples(name) == [(HOSTILE, f"{HOSTILE}|{HOSTILE}|.")], name
    assert not list(project.folder.rglob("pwned"))


def test_text_in_parameters_and_keys_arrives_byte_for_byte(project):
    check_text_arrives_unchanged(project, text_bodies()[1])


def test_text_reaches_a_container_byte_for_byte(project, shell_image):
    body = {"container": {"image": shell_image, "command": text_bodies()[0]}, "outputs": {"seen": "scalar"}}
    check_text_arrives_unchanged(project, {"container": body})


def test_secrets_reach_only_their_task_and_are_never_stored(project):
    value = "s3cr3t-'value"
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "api"}}
    secret["data"] = {"token": base64.b64encode(value.encode()).decode()}
    env = [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}}]
    leak = "import os\ndef run():\n print(os.environ['TOKEN'])\n raise KeyError(os.environ['TOKEN'])"
    flow = workflow(
        task("length", "import os\ndef run(): return len(os.environ['TOKEN'])", env=env),
        task(
            "other",
            "import os\ndef run(n): assert n == 13 and 'TOKEN' not in os.environ",
            inputs={"n": {"task": "length"}},
        ),
        task("leak", leak, env=env, after=["other"]),
    )
    failure = project.fail(secret, flow, workers=1)
    assert (failure.task, failure.message) == ("leak", 'KeyError: "***"')
    assert project.cli("logs", "flow", "leak").startswith("***\n")
    stored = b"".join(file.read_bytes() for file in (project.folder / "store").rglob("*") if file.is_file())
    assert b"s3cr3t" not in stored
    assert secret["data"]["token"].encode() not in stored
    assert "no Secret 'api' with key 'token'" in project.fail(flow).message


@pytest.mark.parametrize("origin", ["folder", "zip", "configMap"])
def test_code_is_shipped(project, origin):
    files = {"steps.py": "import _helper\ndef go(): return _helper.N", "_helper.py": "N = 41", "add.sh": "#!/bin/sh\n"}
    files["add.sh"] += 'echo $(($(cat "$INPUT_N") + 1)) > "$OUTPUT_N"'
    with zipfile.ZipFile(project.folder / "code.zip", "w") as archive:
        for name, text in files.items():
            archive.write(project.file(f"src/{name}", text), name)
    code = {"folder": "src", "zip": {"path": "code.zip"}, "configMap": {"configMap": "texts"}}[origin]
    project.run(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "texts"}, "data": files},
        workflow(
            {"name": "first", "python": {"function": "steps:go"}},
            task("second", inputs={"n": {"task": "first"}}, command=["./add.sh"], outputs={"n": "scalar"}),
            code=code,
        ),
    )
    assert project.tuples() == [(42,)]


def test_pip_requirements_are_installed_for_the_bodies(project, monkeypatch):
    tiny_wheel(project.folder)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(project.folder))
    body = task("t", "import tiny\ndef run(): return tiny.ANSWER")
    project.run(workflow(body, workers={"pip": ["tiny==1.0"]}))
    assert project.tuples() == [(42,)]
    assert "tiny==2.0" in project.fail(workflow(body, workers={"pip": ["tiny==2.0"]})).message


def test_a_scalar_collection_gives_cells(project):
    project.run(dataset("prices", ["k"], scalar="price"))
    project.write("prices", [{"k": "a", "price": 2.5}, {"k": "b", "price": 4.0}])
    project.run(workflow(task("t", "def run(p): return p * 2", inputs={"p": {"dataset": "prices"}}, map={})))
    assert project.tuples() == [("a", 5.0), ("b", 8.0)]


def test_a_join_keeps_keys_found_on_one_side_only(project):
    project.write("left", [{"id": n, "k": n % 30} for n in range(90)], ["id"], 200)
    project.write("right", [{"k": float(k), "w": k} for k in range(20, 50)], ["k"], 100)
    inputs, join = {"l": {"dataset": "left"}, "r": {"dataset": "right"}}, {"by": "k", "over": ["l", "r"]}
    sql = "SELECT k, count(id), count(DISTINCT w) FROM l FULL JOIN r USING (k) GROUP BY k"
    project.run(
        workflow(
            task("sql", inputs=inputs, reduce=join, sql=sql),
            task("python", "def run(l, r): return {'l': len(l), 'r': len(r)}", inputs=inputs, reduce=join),
            outputs=outputs("sql", "python"),
        )
    )
    assert project.tuples("sql") == project.tuples("python") == [(k, 3 * (k < 30), int(k >= 20)) for k in range(50)]


def test_a_large_whole_input_points_to_over(project):
    inputs = ROWS | {"other": ROWS["t"]}
    body = task("t", "def run(t, other): pass", inputs=inputs, map={"over": "t"}, maxWholeInput=10)
    assert "reduce.over" in project.fail(workflow(body)).message


INNER = resource(
    "Workflow",
    "inner",
    runOnApply=False,
    parameters={"factor": 1, "offset": 0},
    tasks=[
        task("sum", inputs={"t": {"input": "t"}}, sql="SELECT sum(x) * $factor + $offset AS total FROM t"),
        task("text", "def run(t): return f'={t.item()}'", inputs={"t": {"task": "sum"}}),
    ],
    outputs={"total": {"task": "sum"}, "text": {"task": "text"}},
)


@pytest.mark.parametrize(
    ("construct", "where", "rows"),
    [
        ({}, None, [("=65",)]),
        ({}, "x > 1", [("=55",)]),
        ({"map": {}}, None, [("a", "=45"), ("b", "=25")]),
        ({"reduce": {"by": "x"}}, "k = 'a'", [(1, "=15"), (3, "=35")]),
    ],
)
def test_a_workflow_as_a_body(project, construct, where, rows):
    call = {"name": "inner", "parameters": {"factor": 10}}
    project.run(
        INNER,
        workflow(
            task("call", inputs={"t": {"dataset": "rows", "where": where}}, workflow=call, **construct),
            parameters={"offset": 5},
            outputs={"out": {"task": "call", "port": "text", "dataset": "out"}},
        ),
    )
    assert project.tuples() == rows


def test_skipped_and_empty_tasks_have_defined_results(project):
    skip = {"inputs": ROWS, "map": {}, "when": "$go"}
    total = {"reduce": {"by": "k"}, "sql": "SELECT k, sum(x) FROM t GROUP BY k"}
    project.write("kept", [{"k": "old"}], ["k"])
    report = project.run(
        workflow(
            task("sql", **skip, sql="FROM t"),
            task("python", "def run(t): raise SystemExit", **skip),
            task("nothing", "def run(t): pass", inputs=ROWS, map={}),
            *(task(f"after_{name}", inputs={"t": {"task": name}}, **total) for name in ("sql", "python", "nothing")),
            task("count", inputs={"t": {"task": "python"}}, sql="SELECT count(*), sum(x) FROM t"),
            task(
                "joined",
                "def run(t, gone): return {'n': len(t), 'gone': len(gone)}",
                inputs=ROWS | {"gone": {"task": "python"}},
                reduce={"by": "k", "over": ["t", "gone"]},
            ),
            task("whole", "def run(t): return t is None", inputs={"t": {"task": "sql"}}),
            task("guarded", inputs={"n": {"task": "whole"}}, when="NOT $n", sql="SELECT 1"),
            parameters={"go": False},
            outputs={
                name: {"task": name, "dataset": name.replace("_", "-")}
                for name in ("after_sql", "after_python", "after_nothing", "count", "joined", "whole")
            }
            | {"kept": {"task": "after_sql", "dataset": "kept", "mode": "replace"}},
        )
    )
    skipped = {name for name, each in report.tasks.items() if each.phase == "Skipped"}
    assert skipped == {"sql", "python", "after_sql", "after_python", "guarded"}
    assert project.rows("after-sql") == project.rows("after-python") == project.rows("after-nothing") == []
    assert project.tuples("count") == [(0, None)]
    assert project.tuples("joined") == [("a", 2, 0), ("b", 1, 0)]
    assert project.tuples("whole") == [(True,)]
    assert project.tuples("kept") == [("old",)]


def test_text_that_looks_like_numbers_survives_a_command(project):
    rows = [{"k": "1.10", "zip": "01234"}, {"k": "abc", "zip": "94110"}]
    project.write("places", rows, ["k"])
    script = 'mkdir real; cp "$INPUT_T" real/o.csv; touch real/_SUCCESS; ln -s "$PWD/real" "$OUTPUT/link"'
    inputs = {"t": {"dataset": "places"}}
    project.run(workflow(task("t", inputs=inputs, map={}, command=["sh", "-ec", script], outputs={"rows": "table"})))
    assert project.rows() == rows


def test_a_key_is_never_mistaken_for_a_parameter(project):
    project.write("rows", [{"k": None, "x": 0}], ["k"])
    body = task("t", "def run(k): return repr(k)")
    assert (
        "both a key and a parameter"
        in project.fail(workflow(body | {"inputs": ROWS, "map": {}}, parameters={"k": "P"})).message
    )
    inner = workflow(body, name="inner", parameters={"k": "default"}, outputs={"seen": {"task": "t"}})
    project.run(inner, workflow(task("call", inputs=ROWS, map={}, workflow={"name": "inner"})))
    assert project.tuples() == [("a", "'a'"), ("b", "'b'"), (None, "None")]


def test_the_python_api_in_a_task_uses_the_runs_store(project):
    project.run(workflow(task("t", "import shardflow\ndef run(): return len(shardflow.read('rows'))")))
    assert project.tuples() == [(3,)]
