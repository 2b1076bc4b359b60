"""No input makes a parser crash, hang or fill the memory. Each runs in a process of its own, under caps."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from shardflow.api.quantities import duration_in_seconds
from shardflow.errors import suggest
from shardflow.planning.selection import parameter_sets
from tests import parsers
from tests.parsers import HEAD, PARSERS

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.parsers"])

FLOW = HEAD + "Workflow\nspec:\n  "
TASK = FLOW + "tasks: [{name: a, sql: x}]\n  "
SPEC = '{"tasks": [{"name": "a", "sql": "x"}], %s}'
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


def capped(function, *arguments):
    with ProcessPoolExecutor(1, FORKS) as process:
        return process.submit(parsers.under_caps, function, *arguments).result()


def chained(step):
    return "WITH c0 AS (FROM t)" + "".join(f", c{n + 1} AS ({step.format(n)})" for n in range(30)) + " FROM c30"


def lists(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize("name", PARSERS)
def test_edited_examples_give_a_result_or_a_clear_error(name):
    capped(parsers.try_edits, name)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (parsers.manifest, BOMB, "aliases included"),
        (parsers.manifest, MERGE_BOMB, "aliases included"),
        (parsers.manifest, "a: " + lists(100_000), "nest"),
        (parsers.manifest, "a: " + "x" * (17 << 20), "is over 16 MiB"),
        (parsers.manifest, TASK + "? " + "k" * 5_000_000 + "\n  : 1", "unknown field 'kkk"),
        (parsers.manifest, TASK + "parameters: {a: 0x" + "f" * 5000 + "}", "too long for a number"),
        (parsers.manifest, TASK + "code: !!binary YQ==", "line 6: YAML reads this as 'binary'"),
        (parsers.manifest, TASK + "code: !!int ''", "line 6: this is not a valid int"),
        (parsers.manifest, TASK + "code: !!map [a]", "line 6"),
        (parsers.manifest, TASK + 'code: "~\\0"', "remove the NUL"),
        (parsers.manifest, parsers.MANIFESTS[-1].replace("watch: in", 'watch: "\\0"'), "not a location"),
        (parsers.applied, SPEC % f'"parameters": {{"a": {lists(9990)}}}', "nested 64 deep"),
        (parsers.applied, SPEC % f'"workers": {{"podTemplate": {{"a": {lists(300)}}}}}', "nested 64 deep"),
        (parsers.applied, '{"tasks": [' + '{"name": "a", "sql": "x"},' * 50_000 + "{}]}", "at most 20000 items"),
        (parsers.applied, SPEC % ('"workers": {"pip": [' + "1," * 100_001 + "1]}"), "100,002 values are wrong"),
        (parsers.schedule, "1-59," * 200_000 + "1 * * * *", "not a cron expression"),
        (parsers.schedule, "@daily|" + "a/" * 2000 + "b", "not a time zone"),
        (parsers.duration, "\udca35d", "not UTF-8"),
        (parsers.duration, "9" * 18 + "d", None),
        (parsers.size, "9" * 18 + "Ti", None),
        (parsers.parameter, "\udced4", None),
        (parsers.pnml, "<a>" * 5_000_000, "nested more than 200 deep"),
        (parsers.pnml, f'<a xmlns="{"u" * 1_000_000}">{"".join(f"<b{n}/>" for n in range(5000))}</a>', "0 nets"),
        (parsers.sql, "SELECT " + "CASE " * 30 + "x" + " WHEN 1 THEN 1 WHEN 2 THEN 2 END" * 30, "too often"),
        (parsers.sql, "SELECT " + "list_transform([1], lambda y: " * 18 + "1" + ")" * 18, "too often"),
        (parsers.sql, f"SELECT 1 FROM t GROUP BY CUBE({', '.join(f'x + {n}' for n in range(15))})", "too often"),
        (parsers.sql, chained("SELECT *, * FROM c{0}"), "too often"),
        (parsers.sql, chained("FROM c{0} a, c{0} b"), "too often"),
        (parsers.sql, chained("SELECT * FROM c{0}"), None),
        (parsers.sql, "SELECT /* ' */ " + "(" * 50 + "1" + ")" * 50 + " /* ' */", "nested too deeply"),
        (parsers.sql, "SELECT x /* " + "( " * 50 + "*/ FROM t", None),
        (parsers.sql, "SELECT CASE x " + "WHEN 1 THEN CASE WHEN f > 0 THEN 1 END " * 100 + "END AS y FROM t", None),
    ],
    ids=lambda value: getattr(value, "__name__", None) or ascii(value)[-24:],
)
def test_inputs_that_once_crashed_or_blew_up(read, text, message):
    refusal = capped(parsers.refusal_of, read, text)
    assert refusal is None if message is None else message in refusal and len(refusal) <= 8000


def test_the_command_line_refuses_an_alias_bomb(project):
    assert "m.yaml, line 19" in project.cli("validate", project.file("m.yaml", BOMB), code=2)


def test_what_is_near_a_limit_keeps_its_meaning():
    assert duration_in_seconds("36500d") == 36500 * 86400
    assert parameter_sets({}, {"to": "../a,../b"}) == [{"to": "../a"}, {"to": "../b"}]
    assert suggest("tsak-4711", (f"task-{n}" for n in range(20_000))) == "did you mean 'task-4711'?"
