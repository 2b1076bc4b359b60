import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardflow.datasets.sources.template import captured_names, escape, fixed_prefix, parse
from shardflow.errors import InputError


@pytest.mark.parametrize(
    ("uri", "prefix", "rest", "names"),
    [
        ("/d/{a}/x/{b}.csv", "/d/", "{a}/x/{b}.csv", ["a", "b"]),
        ("/d/x.csv", "/d/", "x.csv", []),
        ("/d/x/", "/d/", "x/", []),
        ("/d/x/..", "/d/x/../", "**", []),
        (r"/\{d\}/p-*/x", "/{d}/", "p-*/x", []),
        ("data/**/*.csv", "data/", "**/*.csv", []),
        ("s3://bucket", "s3://bucket/", "**", []),
    ],
)
def test_parts_of_a_template(uri, prefix, rest, names):
    assert (fixed_prefix(uri), parse(uri).rest, captured_names(uri)) == (prefix, rest, names)


def test_a_query_is_no_template():
    assert (fixed_prefix("https://h/a/b?x=/{y}"), captured_names("https://h/a/b?x=/{y}")) == ("https://h/a/", [])


@pytest.mark.parametrize(
    ("template", "path", "captures"),
    [
        ("{a}_{b}.csv", "x_y_z.csv.csv", {"a": "x", "b": "y_z.csv"}),
        ("{a}.csv", "d/x.csv", None),
        ("**/y={y}/*", "y=1/f", {"y": "1"}),
        ("**/y={y}/**", "a/b/y=1/c/f", {"y": "1"}),
        ("*/**", "f", None),
        ("{a}/", "x/y/z", {"a": "x"}),
        ("p-?", "p-10", None),
        ("*", "_SUCCESS", None),
        ("*", "_data.csv", {}),
        ("**", "a/.git/f", None),
        (".x*", ".xy", {}),
    ],
)
def test_matching(template, path, captures):
    assert parse(f"/{template}").match(path) == captures


@pytest.mark.parametrize(
    "uri",
    ["/{a", "/a}", "/{}", "/{a,b}", "/{a}{b}", "/{a}*", "/**.csv", "/{a}/{A}", "s3://*/x", "s3://", "/\0", "/x" * 9000],
)
def test_bad_templates(uri):
    with pytest.raises(InputError):
        parse(uri)


def test_templates_that_would_make_backtracking_run_for_years():
    assert parse("/" + "*a" * 200 + "b").match("a" * 1000) is None
    assert parse("/" + "**/a/" * 100 + "b").match("a/" * 300 + "c") is None


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"a/*?{}\\.[(\n", "{x}", "{y}", "**", "s3://b/"]), max_size=8).map("".join),
    st.text("a/.\n"),
)
def test_any_text_is_a_template_or_an_input_error(uri, path):
    with suppress(InputError):
        template = parse(uri)
        captures = template.match(path)
        assert captures is None or list(captures) == captured_names(uri)
        assert parse("/elsewhere/" + template.rest).match(path) == captures


@given(st.lists(st.text("a\\{}*?[", min_size=1), min_size=1))
def test_an_escaped_folder_is_literal(names):
    folder = "/" + "/".join(names) + "/"
    assert fixed_prefix(escape(folder) + "*.csv") == folder


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["**", "*", "a", "a*", "*b", "?", "*a*b", "a*?b*"]), min_size=1, max_size=4),
    st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=4).map("/".join),
)
def test_matching_agrees_with_a_backtracking_expression(segments, path):
    parts = ["([^/]+/)*" if s == "**" else s.replace("*", "[^/]*").replace("?", "[^/]") + "/" for s in segments]
    expected = re.fullmatch("".join(parts) + "[^/]+/" * (segments[-1] == "**"), path + "/")
    assert (parse("/?/" + "/".join(segments)).match("a/" + path) is not None) == bool(expected)
