import datetime
import random
import struct
from collections import Counter

import mmh3
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardflow.datasets.ordering import run_starts, sort_by_keys
from shardflow.datasets.ranking import dense_ranks, stable_order
from shardflow.datasets.ring import Ring
from shardflow.datasets.spans import SLACK, WHOLE_RING, cut
from shardflow.datasets.tokens import SPREAD_BITS, Placement, positions, tokens


def token(*columns):
    table = pa.table({str(n): column for n, column in enumerate(columns)})
    return int(tokens(table, table.column_names)[0])


def test_tokens_are_murmur3_of_the_documented_encoding():
    assert token(["James"]) == mmh3.hash64(b"5:James")[0] == 1276616749770772208
    assert token([-12], ["é"], [None]) == mmh3.hash64("3:-122:é-".encode())[0]
    assert token([datetime.date(1970, 1, 11)]) == mmh3.hash64(b"2:10")[0]
    assert token([datetime.datetime(1970, 1, 1, 0, 0, 1)]) == mmh3.hash64(b"7:1000000")[0]
    assert token([True]) == mmh3.hash64(b"4:true")[0]
    assert token([1.5]) == token([struct.unpack("q", struct.pack("d", 1.5))[0]])


@given(st.lists(st.tuples(st.none() | st.binary(max_size=250), st.none() | st.integers(-(2**63), 2**63 - 1))))
def test_tokens_of_many_keys_are_those_of_each(rows):
    def encoded(value):
        text = b"%d" % value if isinstance(value, int) else value
        return b"-" if text is None else b"%d:%b" % (len(text), text)

    table = pa.table({"a": pa.array([a for a, _ in rows], "binary"), "b": pa.array([b for _, b in rows], "int64")})
    assert tokens(table, ["a", "b"]).tolist() == [mmh3.hash64(encoded(a) + encoded(b))[0] for a, b in rows]


def test_tokens_are_right_at_every_length_and_across_lots():
    texts = [str(n).rjust(n % 180, "x") for n in range(70_000)]
    table = pa.table({"a": pa.chunked_array([texts[:7], texts[7:]])})
    assert tokens(table, ["a"]).tolist() == [mmh3.hash64(f"{len(text)}:{text}")[0] for text in texts]


def test_equal_keys_hash_alike_and_different_ones_do_not():
    assert len({token(pa.array([7], kind)) for kind in (pa.int8(), pa.int32(), pa.int64(), pa.uint16())}) == 1
    assert token([0.0]) == token([-0.0])
    assert token(pa.array([None], pa.int64())) == token(pa.array([None], pa.string()))
    assert len({token(["ab"], [""]), token(["a"], ["b"]), token(["ab"], [None]), token(["ab"], ["-"])}) == 4


def test_keys_of_one_token_are_neighbours():
    table = pa.table({"driver": ["a"] * 100, "trace": range(100)})
    found = positions(table, Placement(("driver",), ("driver", "trace")))
    assert set(found >> SPREAD_BITS) == {token(["a"]) >> SPREAD_BITS}
    assert len(set(found)) == 100


def test_adding_a_worker_moves_about_its_share():
    spots = np.random.default_rng(1).integers(-(2**63), 2**63, 5000).tolist()
    before, after = Ring(f"w{n}" for n in range(9)), Ring(f"w{n}" for n in range(10))
    moved = [after.owner(spot) for spot in spots if before.owner(spot) != after.owner(spot)]
    assert set(moved) == {"w9"}
    assert 0.06 < len(moved) / len(spots) < 0.14
    assert max(Counter(map(after.owner, spots)).values()) < 1.5 * len(spots) / 10


@given(st.dictionaries(st.tuples(st.integers(-4, 4), st.integers(0, 6)), st.integers(1, 30)), st.integers(1, 90))
def test_cuts_tile_the_ring_and_split_only_oversized_tokens(weights, limit):
    ordered = sorted(weights.items())
    where = np.array([(high << SPREAD_BITS) + low for (high, low), _ in ordered], np.int64)
    sizes = np.array([size for _, size in ordered], np.int64)
    spans = cut(WHOLE_RING, where, sizes, limit)
    assert [span.low for span in spans] + [2**63] == [-(2**63)] + [span.high + 1 for span in spans]
    for span in spans:
        is_one_token = len(set(where[span.within(where)] >> SPREAD_BITS)) == 1
        assert sizes[span.within(where)].sum() <= limit * (SLACK if is_one_token else 1) or span.low == span.high
        if span.low % (1 << SPREAD_BITS):
            assert sizes[where >> SPREAD_BITS == span.low >> SPREAD_BITS].sum() > limit * SLACK


@pytest.mark.parametrize(
    ("keys", "shift", "expected"), [(75, 0, [75]), (100, 0, [50, 50]), (70, SPREAD_BITS, [35, 35]), (132, 0, [33] * 4)]
)
def test_cuts_leave_no_slivers(keys, shift, expected):
    where, sizes = np.arange(keys) << shift, np.ones(keys, np.int64)
    found = [sizes[span.within(where)].sum() for span in cut(WHOLE_RING, where, sizes, 64)]
    assert [size for size in found if size] == expected


@given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=9), st.integers(0, 63))
def test_orders_and_ranks_agree_with_numpy(values, shift):
    values = np.array(values * 2, np.int64) >> shift
    assert stable_order(values).tolist() == np.argsort(values, kind="stable").tolist()
    assert dense_ranks(values).tolist() == np.unique(values, return_inverse=True)[1].tolist()


keys = st.tuples(
    st.none() | st.sampled_from([-(2**63), -1, 0, 2**63 - 1]),
    st.none() | st.sampled_from(["", "a", "B", "é"]),
    st.none() | st.sampled_from([float("nan"), -0.0, 0.0, 1.5]),
)


@given(st.lists(st.tuples(keys, st.sampled_from([1, 1, 3, 4500])), max_size=8))
def test_sorting_is_stable_and_agrees_with_arrow(runs):
    rows = [key for key, length in runs for _ in range(length)]
    columns = [pa.array([row[n] for row in rows], kind) for n, kind in enumerate(("int64", "string", "double"))]
    table = pa.table([*columns, np.arange(len(rows))], ["a", "b", "c", "n"])
    table = pa.concat_tables([table[:2], table[2:]])
    found = sort_by_keys(table, "abc")
    assert found["n"].to_pylist() == table.sort_by([(name, "ascending") for name in "abc"])["n"].to_pylist()
    assert len(run_starts(found, "abc")) - 1 == len({(a, b, str(c and c + 0.0).replace("-0", "0")) for a, b, c in rows})


@pytest.mark.parametrize("prefix", ["", "https://é"])
@pytest.mark.parametrize("longest", [3, 7, 30])
def test_many_texts_sort_by_their_bytes(prefix, longest):
    chance = random.Random(longest)
    letters = "\0az~é\U0010ffff" if longest > 3 else [chr(code) for code in range(200)]
    stems = ["", "abcdefg"] if longest > 7 else [""]
    texts = [
        prefix + chance.choice(stems) + "".join(chance.choices(letters, k=chance.randint(0, longest)))
        for _ in range(40_000)
    ]
    for values in (texts, [*set(texts), texts[0]], [*sorted(texts), prefix], [None, *sorted(texts)]):
        table = pa.table({"text": values, "wide": np.arange(len(values))[::-1] * 2**40})[1 - (None in values) :]
        for keys in (["text"], ["text", "wide"]):
            assert sort_by_keys(table, keys) == table.sort_by([(key, "ascending") for key in keys])
