"""The boundary check against queries that nobody chose."""

from contextlib import suppress
from random import Random

import pyarrow as pa
import pytest
from tests.sql.corpus import DEFINED, OPEN, lines
from tests.sql.generator import generate, mangle, summary
from tests.sql.partitions import SPLIT, VALUES, Layouts, assert_same, schemas, tables

from shardflow.errors import InputError
from shardflow.sql.queries import BoundaryError, Split, execute, prepare


@pytest.mark.parametrize("seed", range(2))
def test_accepted_queries_do_not_depend_on_partitions(seed, tmp_path):
    random, layouts, accepted = Random(seed), Layouts(tables(4500, keys=6, seed=seed), SPLIT, tmp_path), 0
    for _ in range(40):
        with suppress(BoundaryError):
            layouts.assert_independent(layouts.prepare(generate(random, random.randint(1, 2))))
            accepted += 1
    assert 10 <= accepted < 40


def test_two_steps_agree_with_one(seed=0, count=120):
    random, inputs, combined = Random(seed), tables(600, seed=seed), 0
    for _ in range(count):
        sql, split = summary(random), random.choice([Split(("t",), ("k",)), None])
        try:
            query = prepare(sql, schemas(inputs), VALUES, split, is_scattered=True)
            expected = execute(query, inputs, VALUES)
        except InputError:
            continue
        if steps := query.combiner("t"):
            shares = inputs["t"][400:], inputs["t"][:400]
            partials = pa.concat_tables(execute(steps.partial, inputs | {"t": rows}, VALUES) for rows in shares)
            assert_same(execute(steps.final, {"t": partials}, VALUES), expected, sql)
            combined += 1
    assert count / 10 < combined < count / 2


def test_mangled_queries_are_accepted_or_refused_but_never_crash():
    random, inputs, accepted = Random(0), schemas(tables(10)), 0
    for _ in range(400):
        with suppress(InputError):
            prepare(mangle(random, lines(DEFINED) + lines(OPEN)), inputs, VALUES, random.choice([SPLIT, None]))
            accepted += 1
    assert 20 <= accepted < 400
