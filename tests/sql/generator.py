"""Seeded queries built from layers, of which some respect the key and some do not. Every layer has k, g, x and f."""

import re

_SOURCES = [
    "SELECT k, g, x, f FROM t",
    "SELECT k, g, x, f FROM t WHERE s <> 'b'",
    "SELECT k, g, y AS x, y / 7 AS f FROM u",
    "SELECT k, g, y AS x, y / 7 AS f FROM u",
    "SELECT id AS k, id % 3 AS g, id AS x, rate AS f FROM dim",
]
# <a|b> is a choice; {0} and {1} are other layers.
_KEY = "<k|k|k|k|k, g|k, g|g|k % 2>"
_MATCH = "<a.k = b.k|a.k = b.k|a.k IS NOT DISTINCT FROM b.k|a.x = b.x|a.k = b.x> AND <a.g = b.g|a.x = b.x|a.f = b.f>"
_FLOAT = "<sum(f)|avg(f)|first(f)|last(f)|arg_max(f, x)|mode(f)|var_pop(f)|sum(if(x = 1, f, 0.1))|median(f)>"
_FRAME = "<| ORDER BY x| ORDER BY g DESC| ORDER BY x ROWS 2 PRECEDING| ORDER BY x RANGE 1 PRECEDING>"
_COUNTER = "<row_number()|rank()|lag(x)|lead(g, 2)|ntile(3)|count(*)|sum(x)|first_value(x)|last_value(x)>"
_SMALL = "(FROM ({1}) QUALIFY row_number() OVER (PARTITION BY k ORDER BY f) IN (1, 2, 3))"
_LAYERS = [
    "FROM ({0}) WHERE <x != 3|g = 1 OR x = 2|k IS NULL OR x = 1|f IS NOT NULL>",
    "SELECT <k|k|k|x AS k|coalesce(k, 0) AS k>, g, <x|x+g|unnest([x,g])> AS x, <f|f * x|0.1::DOUBLE> AS f FROM ({0})",
    "SELECT k, <g|min(g) AS g>, <count(*)|sum(x)|first(x)|count(DISTINCT x)> AS x, "
    f"{_FLOAT} AS f FROM ({{0}}) GROUP BY ALL",
    f"SELECT max(k) AS k, g, min(x) AS x, {_FLOAT} AS f FROM ({{0}}) GROUP BY g",
    f"SELECT k, g, {_COUNTER} OVER (PARTITION BY {_KEY}{_FRAME}) AS x, f FROM ({{0}})",
    f"SELECT k, g, x, <sum(f)|avg(f)|first(f)|max(f)|lag(f)> OVER (PARTITION BY {_KEY}{_FRAME}) AS f FROM ({{0}})",
    f"FROM ({{0}}) QUALIFY row_number() OVER (PARTITION BY {_KEY} ORDER BY <x|g, x DESC>) <= 2",
    f"SELECT DISTINCT<| ON ({_KEY})> * FROM ({{0}})<| ORDER BY x>",
    "SELECT <a.k|a.k|b.k|coalesce(a.k, b.k)> AS k, a.g, b.x, a.f + b.f AS f "
    f"FROM ({{0}}) AS a <|LEFT|RIGHT|FULL> JOIN {_SMALL} AS b ON {_MATCH}",
    f"SELECT k, g, a.x, b.f FROM ({{0}}) AS a <|LEFT|RIGHT|FULL> JOIN {_SMALL} AS b USING (k, g)",
    f"SELECT a.k, b.g, a.x, a.f FROM ({{0}}) AS a, {_SMALL} AS b WHERE {_MATCH}",
    f"SELECT a.* FROM ({{0}}) AS a <SEMI|ANTI> JOIN ({{1}}) AS b ON {_MATCH}",
    f"FROM ({{0}}) AS a WHERE <|NOT> EXISTS (FROM ({{1}}) AS b WHERE {_MATCH}<| AND a.x != b.g>)",
    "FROM ({0}) AS a WHERE <k|k|x> <|NOT> IN (SELECT <k|k|x> FROM ({1}) AS b<|| WHERE a.k = b.k| WHERE a.g = b.g>)",
    f"SELECT k, g, (SELECT <count(*)|max(b.x)> FROM ({{1}}) AS b WHERE {_MATCH}<| AND a.x != b.g>) AS x, f "
    "FROM ({0}) AS a",
    f"SELECT a.k, a.g, c.x, a.f FROM ({{0}}) AS a, "
    f"(SELECT b.x FROM ({{1}}) AS b WHERE {_MATCH} ORDER BY f LIMIT 1) AS c",
    "({0}) <UNION ALL|UNION ALL|UNION|EXCEPT|INTERSECT|EXCEPT ALL> ({1})",
    "WITH c AS <|MATERIALIZED> ({0}) SELECT <a.k|b.k> AS k, a.g, b.x, a.f FROM c AS a <|LEFT> JOIN "
    "(SELECT k, max(x) AS x FROM c GROUP BY k) AS b ON a.k = b.k",
    "FROM ({0}) ORDER BY <x|f DESC><|||| LIMIT 9>",
]


_GROUP = "<g|t.g|x|g + 1|x % 2|t.x % 2|upper(s)|s|x IS NULL|(g, x)|f // 500>"
_ALIAS = "<|| AS h| AS g| AS x| AS s>"
_TOTAL = "<count(*)|sum(x)|avg(f)|avg(t.x)|min(s)|count(DISTINCT x)|sum(DISTINCT g)|sum(g) FILTER (x = 1)|median(x)>"
_NAMED = "<g|x|h|t.g|g + 1|x % 2|count(*)|sum(x)|max(g)>"
_SUMMARY = (
    f"SELECT <k|t.k>, {_GROUP}{_ALIAS}, {_TOTAL}{_ALIAS}<||, {_TOTAL}|, {_NAMED}> "
    "FROM <t|t|({0}) AS t|t LEFT JOIN dim ON x = id|t JOIN (SELECT id AS g FROM dim) AS d <USING (g)|ON x = d.g>>"
    f"<|| WHERE x != 3| WHERE x = 99> GROUP BY <ALL|ALL|1, 2|k, 2|k, h|k, g, x, s|k, {_GROUP}|k, ROLLUP (g, x)>"
    f"<||| HAVING {_NAMED} != 1><||| ORDER BY {_NAMED} DESC>"
)


def generate(random, depth):
    if depth == 0:
        return random.choice(_SOURCES)
    layer = _chosen(random, random.choice(_LAYERS))
    return layer.format(generate(random, depth - 1), generate(random, random.randrange(depth)))


def summary(random):
    """A GROUP BY whose names often clash. Many do not bind."""
    return _chosen(random, _SUMMARY).format(generate(random, random.randrange(2)))


def _chosen(random, template):
    changed = 1
    while changed:
        template, changed = re.subn(r"<([^<>]*\|[^<>]*)>", lambda found: random.choice(found[1].split("|")), template)
    return template


def mangle(random, queries):
    """A query with a few words dropped, repeated, or taken from another."""
    words, spare = (re.findall(r"\w+|'[^']*'|\S", random.choice(queries)) for _ in range(2))
    spare += ["_row", "*", "NULL", "$limit", "$1", "'", "(", ")", ";", "#1", "é", "rowid", "COLUMNS(*)", "ALL", "1e999"]
    for _ in range(random.randint(1, 2)):
        place, start = random.randrange(len(words) + 1), random.randrange(len(spare))
        words[place : place + random.randint(0, 1)] = spare[start : start + random.choice([0, 1, 1, 1, 3])]
    return " ".join(words).replace("$ ", "$").replace(": :", "::").replace("> =", ">=").replace("< =", "<=")
