"""The commands that read and write datasets."""

import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from shardflow.cli import options
from shardflow.cli.text import counted, printable, say, show_json, show_table
from shardflow.errors import InputError

if TYPE_CHECKING:
    from shardflow.datasets.table import Snapshot
    from shardflow.workspace.selecting import Selection

_ROWS_IN_A_TABLE = 50
_CELL_WIDTH = 200

version_option = click.option("--version", type=int, metavar="N", help="An earlier version. Default: the newest.")


@click.command()
@click.argument("dataset")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--mode", type=click.Choice(["append", "replace", "replaceWhere"]), default="append", show_default=True)
@click.option("--where", metavar="SQL", help="For replaceWhere: the rows to replace.")
@click.option("--keys", metavar="A,B", default="", help="The primary key, for a dataset that has no manifest.")
@click.option("--set", "constants", multiple=True, metavar="COLUMN=VALUE", help="Adds a column to every row.")
@click.option("--again", is_flag=True, help="Appends a file even if it has been put before.")
@click.option("--format", help="csv, tsv, json, jsonl, lines, parquet, delta or file. Default: from the extension.")
@options.text_options
@options.place_options
def put(
    dataset: str,
    files: Sequence[Path],
    mode: Any,
    where: str | None,
    keys: str,
    constants: Sequence[str],
    again: bool,
    **reading: Any,
) -> None:
    """Add files' rows to a dataset. The same file twice is skipped.

    A FILE may be a folder, or a quoted template such as 'data/{driver}/*.csv'.
    """
    from shardflow.workspace import data

    given = {name: value for name, value in reading.items() if value is not None}
    request = data.Put(dataset, mode, where, options.names(keys), given, options.assignments(constants, "--set"), again)
    snapshot, skipped = data.put(options.workspace(), request, files)
    for file in skipped:
        say(f"skipped {file.name}: it has been put before (--again adds it anyway)")
    if snapshot:
        _summarise(snapshot)


@click.command()
@click.argument("dataset")
@version_option
@click.option("--where", metavar="SQL", help="Only rows that meet this condition.")
@click.option("--columns", metavar="A,B", default="", help="Only these columns.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the first N rows.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "csv", "tsv", "json", "jsonl", "parquet", "sheet"]),
    help="Default: a table on a terminal, else csv. sheet is CSV that is safe to open in a spreadsheet.",
)
@click.option(
    "--to", "folder", type=click.Path(path_type=Path), metavar="DIR", help="Restores a dataset of files here."
)
@options.place_options
def get(
    dataset: str,
    version: int | None,
    where: str | None,
    columns: str,
    limit: int | None,
    output: str | None,
    folder: Path | None,
) -> None:
    """Print a dataset's rows, or restore its files."""
    from shardflow.datasets.exporting import export
    from shardflow.workspace.selecting import select

    selection = select(options.used_workspace(), dataset, version, where, options.names(columns), limit)
    output = output or ("table" if sys.stdout.isatty() else "csv")
    if folder:
        say(f"restored {counted(selection.restore(folder), 'file')} to {folder}")
    elif output == "table":
        _show_rows(selection)
    elif output == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not for a terminal: redirect it to a file")
    else:
        export(selection.tables(encoded=True), selection.schema, output, sys.stdout.buffer)


@click.command()
@click.argument("dataset", required=False)
@version_option
@options.output_option
@options.place_options
def describe(dataset: str | None, version: int | None, output: str) -> None:
    """Show a dataset's place, size and columns, or list all datasets."""
    from shardflow.api.quantities import format_size
    from shardflow.datasets import table
    from shardflow.datasets.schema import type_name

    store = options.used_workspace().store
    snapshots = (
        [table.require(store, dataset, version)]
        if dataset
        else (table.load(store, n) for n in table.dataset_names(store))
    )
    found: list[dict[str, Any]] = [
        {
            "name": each.name,
            **each.report().document(),
            "keys": each.state.keys,
            "partitionKey": each.state.partition_key,
        }
        | {"columns": {column.name: type_name(column.type) for column in each.schema}}
        for each in snapshots
        if each
    ]
    if output == "json":
        show_json(found[0] if dataset else found)
    elif dataset:
        facts: dict[str, Any] = found[0] | {size: format_size(found[0][size]) for size in ("bytes", "storedBytes")}
        columns = facts.pop("columns")
        for name, fact in facts.items():
            click.echo(printable(f"{name + ':':<14}{', '.join(fact) if isinstance(fact, tuple) else fact}"))
        show_table(["COLUMN", "TYPE"], columns.items())
    else:
        rows = (
            (d["name"], d["version"], d["rows"], format_size(d["bytes"]), d["partitions"], ", ".join(d["keys"]))
            for d in found
        )
        show_table(["DATASET", ">VERSION", ">ROWS", ">SIZE", ">PARTITIONS", "KEYS"], rows)


@click.command()
@click.argument("dataset")
@options.output_option
@options.place_options
def history(dataset: str, output: str) -> None:
    """List a dataset's versions and who wrote them."""
    from shardflow.datasets import table

    versions = table.history(table.require(options.used_workspace().store, dataset))
    rows = [
        (v.version, v.committed_at.isoformat(timespec="seconds"), v.state.operation, v.state.writer, v.state.run)
        for v in versions
    ]
    if output == "json":
        show_json(
            [dict(zip(("version", "committedAt", "operation", "writer", "run"), row, strict=True)) for row in rows]
        )
    else:
        show_table([">VERSION", "COMMITTED", "OPERATION", "WRITER", "RUN"], rows)


@click.command()
@click.argument("dataset")
@options.place_options
def compact(dataset: str) -> None:
    """Merge a dataset's small files, keeping the order of its rows."""
    from shardflow.workspace import data

    _summarise(data.compact_dataset(options.used_workspace(), dataset))


@click.command()
@click.option(
    "--keep", type=click.IntRange(1), metavar="N", help="Versions to keep. Default: each dataset's keepVersions."
)
@click.option("--grace", default="24h", show_default=True, help="How long to leave files that a writer may yet commit.")
@click.option("--dry-run", is_flag=True, help="Only says what would be freed.")
@options.place_options
def gc(keep: int | None, grace: str, dry_run: bool) -> None:
    """Free what no kept version, running run or resumable run needs."""
    from shardflow.api.quantities import duration_in_seconds, format_size
    from shardflow.workspace import data

    try:
        wait = timedelta(seconds=duration_in_seconds(grace))
    except ValueError as error:
        raise InputError(f"--grace: {error}") from None
    garbage = data.collect_garbage(options.workspace(), keep, wait, dry_run)
    size = format_size(sum(entry.size for entry in garbage))
    click.echo(f"{'would free' if dry_run else 'freed'} {counted(len(garbage), 'file')}, {size}")


def _summarise(snapshot: "Snapshot") -> None:
    report = snapshot.report()
    click.echo(f"dataset {snapshot.name}: version {report.version}, {counted(report.rows, 'row')}")


def _show_rows(selection: "Selection") -> None:
    import pyarrow as pa

    from shardflow.datasets.exporting import cell_text

    rows: list[dict[str, Any]] = []
    for table in selection.tables():
        if len(rows := rows + table[: _ROWS_IN_A_TABLE + 1].to_pylist()) > _ROWS_IN_A_TABLE:
            break
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    header = [">" * any(test(column.type) for test in is_number) + column.name for column in selection.schema]
    cells = (
        [None if cell is None else cell_text(cell)[:_CELL_WIDTH] for cell in row.values()]
        for row in rows[:_ROWS_IN_A_TABLE]
    )
    show_table(header, cells)
    if len(rows) > _ROWS_IN_A_TABLE:
        say(f"… these are the first {_ROWS_IN_A_TABLE} rows: -o csv prints them all")
