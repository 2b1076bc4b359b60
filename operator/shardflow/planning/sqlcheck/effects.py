"""What a query reads besides its inputs: parameters, files, the clock, chance. And what it may not touch at all."""

from collections.abc import Collection

from shardflow.errors import suggest
from shardflow.planning.sqlcheck.tree import BoundaryError, Node, become, call, constant, function_name, kind, walk

FILE_TABLE = "rows of file "  # with a number, the table that stands in for a file in a plan
_INPUT_SCAN = "seq_scan"
_GENERATORS = {"range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree"}
_FILE_READERS = {
    *("read_csv", "read_csv_auto", "read_parquet", "parquet_scan", "read_text", "read_blob", "glob"),
    *("read_json", "read_json_auto", "read_ndjson", "read_ndjson_auto", "read_json_objects", "read_ndjson_objects"),
}
# DuckDB's own list also holds every function that reads the time zone, which is fixed here.
_UNREPEATABLE = {
    *("random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "reservoir_quantile", "sleep_ms"),
    *("now", "today", "current_date", "current_localtime", "current_localtimestamp", "transaction_timestamp"),
    *("get_current_time", "get_current_timestamp", "getenv", "getvariable", "current_setting", "version"),
    *("current_timestamp", "current_time", "localtime", "localtimestamp", "ago"),
    *("txid_current", "current_transaction_id", "current_connection_id", "current_query", "current_query_id"),
    *("current_database", "current_schema", "current_schemas", "in_search_path"),
}
# These change the database, or show how DuckDB happens to hold the rows.
_FORBIDDEN = {"setseed", "nextval", "currval", "setval", "write_log", "stats", "vector_type", "json_serialize_plan"}


def refuse_side_effects(tree: Node) -> None:
    """Runs before binding, since binding a table function may already act."""
    for node in walk(tree):
        name = function_name(node["function"]) if kind(node) == "TABLE_FUNCTION" else None
        if name is not None and name not in _GENERATORS | _FILE_READERS:
            raise BoundaryError(f"the table function {name}() is not available; read data through the task's inputs")
        if function_name(node) in _FORBIDDEN:
            raise BoundaryError(f"the function {function_name(node)}() is not available in a task; remove it")
        if kind(node) == "SHOW_REF":
            raise BoundaryError("SHOW, DESCRIBE and SUMMARIZE are not available in a task; write a SELECT")
        if kind(node).endswith("_QUERY_NODE"):
            raise BoundaryError("a query cannot change a table; write a SELECT, whose result is the task's output")
        if kind(node) == "BASE_TABLE" and len(node["qualified_name"]["path"]) > 1:
            path = ".".join(node["qualified_name"]["path"])
            raise BoundaryError(f"there is no table {path}; name one of the task's inputs, with no schema before it")


def read_parameters_from_variables(tree: Node, known: Collection[str]) -> frozenset[str]:
    """Turns `$name` into a session variable, since DuckDB shows no plan for open parameters. Returns the names."""
    used = set()
    for node in [node for node in walk(tree) if node.get("class") == "PARAMETER"]:
        name = node["identifier"]
        if name.isdigit():
            raise BoundaryError("parameters go by name; write $name in place of ? or $1")
        if name not in known:
            raise BoundaryError(f"there is no parameter ${name}; {suggest(name, known)}")
        used.add(name)
        become(node, call("getvariable", constant(variable(name))))
    return frozenset(used)


def variable(parameter: str) -> str:
    """Variables ignore case and parameters do not."""
    return "parameter_" + parameter.encode().hex()


def is_repeatable(tree: Node) -> bool:
    """Whether a syntax tree or plan is free of the clock, chance and files. Plans show what macros hide; syntax
    trees show what binding folds into constants."""
    for node in walk(tree):
        # Before binding, current_date and its like look like columns.
        keyword = "".join(node.get("column_names", [])).lower()
        name = keyword if keyword.startswith(("current_", "localtime")) else function_name(node)
        age_until_today = name == "age" and len(node.get("children") or node.get("arguments") or []) == 1
        if name in _UNREPEATABLE or age_until_today or node.get("sample") or kind(node) == "SAMPLE":
            return False
        if (scanned_table(node) or "").startswith(FILE_TABLE) or name in _FILE_READERS:
            return False
    return True


def reads_file(table: Node) -> bool:
    """Whether an entry of a FROM clause is a reading function, or a path in quotes."""
    if kind(table) == "TABLE_FUNCTION":
        return function_name(table["function"]) in _FILE_READERS
    return kind(table) == "BASE_TABLE" and "." in table["table_name"]


def refuse_system_tables(plan: Node) -> None:
    for node in walk(plan):
        if kind(node) == "GET" and function_name(node) not in {_INPUT_SCAN, *_GENERATORS}:
            raise BoundaryError("DuckDB's own tables are not available; read data through the task's inputs")


def scanned_table(operator: Node) -> str | None:
    """The table, in lower case, that a plan's operator reads."""
    if kind(operator) != "GET" or function_name(operator) != _INPUT_SCAN:
        return None
    name: str = operator["function_data"]["table"]
    return name.lower()
