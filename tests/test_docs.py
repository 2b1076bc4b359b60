"""The manual is checked against the product."""

import re
import shlex
from pathlib import Path

import click
import pytest

from shardflow.api import reference
from shardflow.api.manifests import parse_manifests, read_manifests
from shardflow.cli.main import commands
from shardflow.cli.options import Place
from shardflow.planning.graph import build_graph

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_reference_matches_the_models():
    assert (ROOT / reference.PAGE).read_text() == reference.page(), "run `make generate`"


@each_page
def test_manifests_are_valid(page, project):
    for text in (text for text in blocks(page, "yaml") if "apiVersion: shardflow.io" in text):
        manifests = parse_manifests(read_manifests([project.file("page.yaml", text)]))
        for spec in manifests.workflows.values():
            assert build_graph(spec, manifests.workflows).steps


@each_page
def test_commands_and_their_options_exist(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for kubectl, line in re.findall(r"(?:^|&& )(kubectl )?shardflow ([^#&|>\n]*)", script, re.MULTILINE):
        command, words, context = commands, shlex.split(line), None
        while isinstance(command, click.Group):
            context = command.make_context("shardflow", words, context, obj=Place(on_cluster=bool(kubectl)))
            _, command, words = command.resolve_command(context, [*context._protected_args, *context.args])
        command.make_parser(click.Context(command, context)).parse_args(words)


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
