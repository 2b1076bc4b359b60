"""The manual is checked against the product: its sessions are run, and its other commands and manifests validated."""

import json
import os
import re
import shlex
import shutil
import subprocess
import textwrap
from itertools import pairwise
from pathlib import Path

import click
import duckdb
import pytest
import yaml
from jsonschema import Draft7Validator

from shardflow.api import reference, schemas
from shardflow.api.manifests import parse_manifests, read_manifests
from shardflow.cli.main import commands
from shardflow.cli.options import Place
from shardflow.planning.graph import build_graph
from tests.project import EXAMPLES, PROGRAM
from tests.support import missing

ROOT = Path(__file__).parents[1]
CHART = ROOT / "helm/shardflow"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"(?:`(?P<file>[^`\n]+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```", re.MULTILINE | re.DOTALL)
VARYING = re.compile(r"\d{8}-\d{6}-[0-9a-f]+|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|\d+\.\d+s\b")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    return [block["text"] for block in BLOCK.finditer(page.read_text()) if block["language"] in languages]


def command_lines(page, program):
    """The arguments of each use of `program`, in blocks and in the running text."""
    script = "".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    inline = "\n".join(re.findall(r"`([^`]*)`", BLOCK.sub("", page.read_text()).replace("\n", " ")))
    found = re.findall(rf"(?:^|&& |^\$ ){program} ([^#&|>\\\n]*)", f"{script}\n{inline}", re.MULTILINE)
    return [shlex.split(line) for line in found]


def test_the_reference_matches_the_models():
    assert (ROOT / reference.PAGE).read_text() == reference.page(), "run `make generate`"


def test_the_index_has_every_page_and_the_list_of_commands_every_command():
    index = ROOT / "docs/README.md"
    assert {*re.findall(r"\]\((\S+\.md)\)", index.read_text()), index.name} == {p.name for p in ROOT.glob("docs/*.md")}
    cells = " ".join(re.findall(r"^\| (`.*?) \|", (ROOT / "docs/commands.md").read_text(), re.MULTILINE))
    assert set(re.findall(r"`([a-z]+)", cells)) == set(commands.list_commands(None))


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_session_prints_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("SHARDFLOW_STORE", raising=False)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    typed = 0
    for block in BLOCK.finditer((ROOT / page).read_text()):
        if block["language"] == "console":
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block["text"], re.MULTILINE):
                assert_prints(line, shown, tmp_path)
                typed += 1
        elif block["file"] and (file := tmp_path / block["file"]).exists():
            assert file.read_text() == block["text"]
        elif block["file"]:
            file.write_text(block["text"])
    assert typed


def assert_prints(line, shown, folder):
    """Progress is left out, times, ids and spacing may differ, and a line of … stands for any lines."""

    def steady(text):
        return [" ".join(each.split()) + "\n" for each in VARYING.sub("*", text).splitlines()]

    done = subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, text=True)
    printed = done.stdout + "".join(done.stderr.partition("error: ")[1:])
    pattern = "".join(r"(?:.*\n)+" if each == "…\n" else re.escape(each) for each in steady(shown))
    assert re.fullmatch(pattern, "".join(steady(printed))), f"$ {line}\n{done.stdout}{done.stderr}"
    assert bool(done.returncode) == ("error: " in shown)


@each_page
def test_manifests_parts_of_them_and_chart_values_are_valid(page, project):
    for text in blocks(page, "yaml"):
        if "apiVersion: " in text:
            manifests = parse_manifests(read_manifests([project.file("page.yaml", text)]))
            for spec in manifests.workflows.values():
                assert build_graph(spec, manifests.workflows).steps
        elif part := yaml.safe_load(textwrap.dedent(text)):
            assert any(validator.is_valid(part.get("spec", part)) for validator in validators_of_parts()), text


def validators_of_parts():
    """A part need not have the required fields."""
    definitions = json.loads(schemas.FILE.read_text())["definitions"]
    for definition in definitions.values():
        definition.pop("required", None)
    for spec in ("WorkflowSpec", "DatasetSpec", "LifecycleSpec"):
        yield Draft7Validator(definitions[spec] | {"definitions": definitions})
    yield Draft7Validator(json.loads((CHART / "values.schema.json").read_text()))


@each_page
def test_our_commands_and_their_options_exist(page):
    for program in ("shardflow", "kubectl shardflow"):
        for words in command_lines(page, program):
            command, context = commands, None
            while isinstance(command, click.Group) and words and words[0] not in ("COMMAND", "…", "--help"):
                context = command.make_context(program, words, context, obj=Place(on_cluster="kubectl" in program))
                _, command, words = command.resolve_command(context, [*context._protected_args, *context.args])
            command.make_parser(click.Context(command, context)).parse_args(words)


@pytest.mark.parametrize("program", ["helm", "kubectl"])
def test_the_cluster_s_commands_their_flags_files_and_values_exist(program):
    if not shutil.which(program):
        missing(program)
    lines = {tuple(words) for page in PAGES for words in command_lines(page, program) if words[0] != "shardflow"}
    assert lines
    for words in lines:
        done = subprocess.run([program, *words, "--help"], capture_output=True, text=True)
        assert done.returncode == 0, (words, done.stderr)
        assert all((ROOT / word).exists() for word in words if word.startswith(("examples/", "helm/")))
        if values := [f"--set={value}" for flag, value in pairwise(words) if flag == "--set"]:
            subprocess.run(["helm", "template", CHART, *values], check=True, capture_output=True)


@each_page
def test_make_targets_exist_and_python_and_sql_parse(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for words in command_lines(page, "make"):
        assert {word for word in words if "=" not in word} <= set(targets)
    for text in blocks(page, "python"):
        compile(text, str(page), "exec")
    for text in blocks(page, "sql"):
        assert duckdb.extract_statements(text)


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
