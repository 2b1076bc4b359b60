"""The text of a first manifest. Columns' names are quoted for SQL and then for YAML, so that any stays text."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from textwrap import indent

import pyarrow as pa
import yaml

from shardflow.api.base import GROUP, VERSION
from shardflow.api.schemas import FILE
from shardflow.datasets.schema import parse_type, type_name
from shardflow.errors import InputError
from shardflow.planning.sqlcheck.tree import quoted
from shardflow.workspace.scaffold.sampling import Sample

DATA = "data"
RESULT_SUFFIX = "-summary"

_TEMPLATE = """\
# yaml-language-server: $schema={schema}
apiVersion: {api}
kind: CollectionalDataset
metadata:
{name}
spec:
  # Rows with equal keys belong together, and those with an equal first key are stored together.
{keys}
  # A later file that does not fit these types is refused. A column left out is inferred from all files.
{columns}
  # Add files to this folder: each run reads only the new and changed ones.
{source}
---
# yaml-language-server: $schema={schema}
apiVersion: {api}
kind: Workflow
metadata:
{name}
spec:
  tasks:
    # A Reduce works on each group, in parallel.
    - name: summary
      inputs:
        records:
{input}
      reduce:
{by}
{sql}
    # A plain task runs once. Its arguments are its inputs, as Polars frames.
    - name: shares
      inputs:
        summary: {{task: summary}}
{by_as_keys}
      python:
        source: |
          def run(summary):
              rows = summary["{rows}"]
              return summary.with_columns({share}=(rows / rows.sum()).round(6))
  outputs:
    summary:
      task: shares
{output}
"""


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_boolean_to_kubectl = text.lower() in ("y", "n")
        needs_escapes = not text.replace("\n", "").isprintable()
        style = '"' if is_boolean_to_kubectl or needs_escapes else "|" if text.endswith("\n") else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_names(self, names: list[str]) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", names, flow_style=True)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_names)


def manifest_text(name: str, sample: Sample) -> str:
    keys = list(sample.keys) or [_unused("file", sample.schema.names)]
    uri = f"{DATA}/" if sample.keys else f"{DATA}/{{{keys[0]}}}"
    group = keys[0]
    rows, share = _unused("rows", [group]), _unused("share", [group])
    selected, taken = [quoted(group), f"count(*) AS {rows}"], [group]
    for column, function in ((column, function) for column in sample.measures for function in ("min", "max")):
        taken.append(_unused(f"{function}_{column}", taken))
        selected.append(f"{function}({quoted(column)}) AS {quoted(taken[-1])}")
    sql = "SELECT " + ",\n       ".join(selected) + f"\nFROM records\nGROUP BY {quoted(group)}\n"
    return _TEMPLATE.format(
        schema=FILE.name,
        api=f"{GROUP}/{VERSION}",
        name=_field(1, name=name),
        keys=_field(1, keys=keys),
        columns=_field(1, columns=_declarable(sample.schema)),
        source=_field(1, source={"uri": uri} | sample.options.document()),
        input=_field(5, dataset=name),
        by=_field(4, by=[group]),
        sql=_field(3, sql=sql),
        by_as_keys=_field(3, keys=[group]),
        rows=rows,
        share=share,
        output=_field(3, dataset=name + RESULT_SUFFIX),
    )


def _field(depth: int, **field: object) -> str:
    text = yaml.dump(field, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=sys.maxsize)
    return indent(text, "  " * depth).removesuffix("\n")


def _declarable(schema: pa.Schema) -> dict[str, str]:
    """Nested types, and that of an empty column, have no name in a manifest."""
    declared = {}
    for column in schema:
        with suppress(InputError):
            parse_type(kind := type_name(column.type))
            declared[column.name] = kind
    return declared


def _unused(name: str, taken: Iterable[str]) -> str:
    folded = {each.lower() for each in taken}
    return next(each for n in count(1) if (each := name if n == 1 else f"{name}_{n}").lower() not in folded)
