import csv
import gzip
import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardflow.errors import InputError

CLEAN = "id,full name,zip,amount\n1,Zoë,01234,1.5\n2,Bob,90210,\n"
ROWS = [
    {"id": 1, "full name": "Zoë", "zip": "01234", "amount": 1.5},
    {"id": 2, "full name": "Bob", "zip": "90210", "amount": None},
]
SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Customers\n" + CLEAN,
    "padded title": "Customers,,,\nExported:,2024-01-01,,\n,,,\n" + CLEAN,
    "title with commas": "North, south, and west\n\n" + CLEAN,
    "title with a comma above semicolons": "Customers, 2024\n" + CLEAN.replace(",", ";"),
    "comment": "# one, two, three\n" + CLEAN,
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,,\n  \n , , , \n"),
    "delimiter ends every line": CLEAN.replace("\n", ",\n"),
    "delimiter ends records": CLEAN.replace("1.5", "1.5,"),
    "delimiter ends the header": CLEAN.replace("amount", "amount,"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("Bob", '"Bob"').replace("zip", '"zip"'),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "gzip in two members": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("names", [(), ("id",)])
@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them_give_the_clean_rows(read, how, names):
    assert read(SAVED[how], names=names).to_pylist() == ROWS


@pytest.mark.parametrize("header", [" ID ,Full  Name", "Id,FULLNAME", "id,full name "])
def test_known_names_give_their_spelling(read, header):
    assert read(f"{header}\n1,a\n", names=["id", "full name"]).column_names == ["id", "full name"]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("Order ID,x\n1,2\n", [{"order_id": 1, "x": 2}]),
        ("order id,order_id\n1,2\n", [{"order id": 1, "order_id": 2}]),
        (",x\n0,a\n", [{"x": "a", "column1": 0}]),
        ("x\na;b\nc\nd\n", [{"x": "a;b"}, {"x": "c"}, {"x": "d"}]),
        ('x,y\n5" disk,a\nb,7"\n', [{"x": '5" disk', "y": "a"}, {"x": "b", "y": '7"'}]),
        ("a;b\nx, y, z;1\nu, v, w;2\n", [{"a": "x, y, z", "b": 1}, {"a": "u, v, w", "b": 2}]),
        ("Report\nland,2019,2020\nx,1,2\n", [{"land": "x", "2019": 1, "2020": 2}]),
        ("Report\norder_id,1,2\nx,3,4\n", [{"order_id": "x", "1": 3, "2": 4}]),
        ("a,b,c,d\nx,,,\ny,,,\n", [{"a": a, "b": None, "c": None, "d": None} for a in "xy"]),
    ],
)
def test_unusual_headers(read, content, rows):
    assert read(content, names=["order_id"]).to_pylist() == rows


def test_options_settle_what_is_not_detected(read):
    assert read("a:b\nc:d\n1:2\n", delimiter=":", headerLine=2).to_pylist() == [{"c": 1, "d": 2}]
    assert read("a\tb,c\n1\t2,x\n", name="x.TSV").to_pylist() == [{"a": 1, "b,c": "2,x"}]
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        assert read(CLEAN.encode(encoding), encoding=encoding, chunk_bytes=7).to_pylist() == ROWS


def test_a_chunk_may_be_all_blank(read):
    assert read("a\n1\n\n\t", chunk_bytes=1).to_pylist() == [{"a": 1}]


def test_a_header_alone_gives_columns_and_an_empty_file_none(read):
    assert read("a,b\n").schema == pa.schema({"a": pa.null(), "b": pa.null()})
    assert read("", "\n", CLEAN).to_pylist() == ROWS


@pytest.mark.parametrize("chunk_bytes", [9, 1 << 20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('Title\n\na,b,c\n1,"x\ny",2\n\n3,4\n', "line 7: the record has 2 fields, but the header on line 3 has 3"),
        ("a,b\r\n1,2\r\n3,4,5\r\n", "line 3: the record has 3 fields"),
        ("a,b\nx,y,z\nu,v,w\n", "line 2: the record has 3 fields"),
        ("a,b\nx,y,z,1\nu,v,w,2\n", "line 2: the record has 4 fields"),
        ("a,b\nx,y,z,p\nu,v,w,q\n", "line 2: the record has 4 fields"),
        ("name\nSmith, J\nDoe, K\n", "line 2: the record has 2 fields"),
        ('a,b\n1,"open\n2,x\n3,y\n', "line 2: a quoted field is not closed"),
        ('a,b\n1,x\n2,"open\n3,"y"\n', "line 3: a quoted field is not closed"),
        ('a,"b\n1,2\n', "line 1: a quote in the header is never closed"),
        ("a,A\n1,2\n", "line 1: the header has 'A' twice"),
        ("1,2\n3,4\n", "line 1: the file has no header"),
        ("a,b,c\nx,y,1\nTotal,,1\n\n", "line 3: 'Total' looks like a row of totals"),
        (CLEAN.encode("cp1252"), "line 2: the text is not utf-8: set `encoding`"),
        (CLEAN.encode("utf-16"), "line 1: the text is not utf-8: set `encoding`"),
        ("a,b\n".encode("utf-16-le"), "line 1: this is not UTF-8 text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot read 0/data.csv as csv"),
        ("a,_Row\n1,2\n", "keeps the column name '_Row'"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_line(read, content, message, chunk_bytes):
    with pytest.raises(InputError, match=message) as caught:
        read(content, names=["name"], chunk_bytes=chunk_bytes)
    assert "0/data.csv" in str(caught.value)


def test_an_open_quote_is_found_in_a_large_file_too(read):
    with pytest.raises(InputError, match="line 9002: a quoted field"):
        read("a,b\n" + '1,"x"\n' * 9000 + '2,"y\n' + "3,z\n" * 9000)


def test_a_declared_first_column_may_end_with_total(read):
    assert len(read("firm,b\nShell,1\nTotal,\n", columns={"firm": "string"})) == 2


def test_an_unknown_extension_needs_a_format(read):
    with pytest.raises(InputError, match=r"x\.trace does not tell its format: set `format`"):
        read(CLEAN, name="x.trace")
    assert read(CLEAN, name="x.trace", format="csv").to_pylist() == ROWS


@given(
    st.lists(st.lists(st.text('x,;" \r\né\ufeff', max_size=5).map(lambda text: text + "z"), min_size=2, max_size=2)),
    st.sampled_from(",;\t"),
    st.sampled_from([3, 16, 1 << 20]),
)
def test_what_the_standard_library_writes_is_read_back(read, rows, delimiter, chunk_bytes):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["a", "b"], *rows])
    assert read(text.getvalue(), chunk_bytes=chunk_bytes).to_pylist() == [{"a": a, "b": b} for a, b in rows]


def test_group_labels_above_the_header_are_not_taken_for_it(read):
    text = "Order,,Sums,\nid,name,net,tax\n1,Ann,5,1\n2,Bo,6,2\n"
    with pytest.raises(InputError, match="line 1: the header seems to have two rows: set `headerLine` to 2"):
        read(text)
    assert read(text, header_line=2)["net"].to_pylist() == [5, 6]
    assert len(read(text, header_line=1)) == 3
    assert len(read(",,n\na,b,1\na,c,2\n")) == 2  # pandas leaves the levels of an index unnamed


@pytest.mark.parametrize("cell", ["$5", "(3.75)", "EUR"])
def test_what_only_resembles_a_number_is_kept_as_written_or_refused_with_its_line(read, cell):
    text = f"id,price\n1,{cell}\n2,1.5\n"
    assert read(text)["price"].to_pylist() == [cell, "1.5"]
    with pytest.raises(InputError, match=r"line 2, column 'price': .* does not fit the type double"):
        read(text, columns={"price": "double"})


@pytest.mark.parametrize(
    "content", ["2025-06-24,zlib\n2025-06-25,bash\n", "1,Ann\n2,Bo\n", "Ann,30\nBo,4.5\n", "Ann,true\nBo,\n", "7,Ann\n"]
)
def test_a_first_record_is_not_lost_as_the_header(read, content):
    with pytest.raises(InputError, match=r"line 1: the file has no header: .* `header`"):
        read(content)
    assert len(read(content, header=["a", "b"])) == len(read(content, header_line=1)) + 1 == content.count("\n")


@pytest.mark.parametrize(
    "content",
    ["land,2020\nx,1\n", "city,0\nx,1\n", "test,25,50\nx,1,2\n", "land,2024-01-31\nx,1\n", "id,7\n1,2\n", "a,7\nx,y\n"],
)
def test_numbers_and_dates_may_name_columns(read, content):
    assert read(content).column_names == content.partition("\n")[0].split(",")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_given_names_stand_in_for_a_header(read, delimiter):
    names, content = list(ROWS[0]), CLEAN.replace(",", delimiter)
    assert read(content.partition("\n")[2], header=names).to_pylist() == ROWS
    assert read(f"Title\n{content}".replace("zip", "ZIP code"), header=names, header_line=2).to_pylist() == ROWS
    with pytest.raises(InputError, match="line 1: the file has a header of its own"):
        read(content, header=names)
    with pytest.raises(InputError, match="line 2: the record has 3 fields, but `header` has 2"):
        read("1,2\n3,4,5\n".replace(",", delimiter), header=["a", "b"])
    padded = read(f"1{delimiter}2\n3\n", header=["a", "b", "c"], pad_rows=True)
    assert padded.to_pydict() == {"a": [1, 3], "b": [2, None], "c": [None, None]}


@pytest.mark.parametrize("chunk_bytes", [5, 1 << 20])
@pytest.mark.parametrize("last", ["3\t", "3"])
def test_quotes_may_be_text_and_records_short(read, chunk_bytes, last):
    content = f'n\tsays\n1\t"K" is\n2\t"open\n{last}\n'
    with pytest.raises(InputError, match="set `quoting` to false"):
        read(content, name="x.tsv")
    rows = read(content, name="x.tsv", quoting=False, pad_rows=True, chunk_bytes=chunk_bytes)
    assert rows.to_pydict() == {"n": [1, 2, 3], "says": ['"K" is', '"open', None]}


def test_padding_is_offered_and_drops_no_field(read):
    with pytest.raises(InputError, match="`padRows` to true"):
        read("a,b\nx\n")
    with pytest.raises(InputError, match="line 3: the record has 3 fields"):
        read("a,b\nx,y\nx,y,z\n", pad_rows=True)


@given(st.text('x,"é \r\n', max_size=20), st.sampled_from([1, 3, 1 << 20]))
def test_lines_are_those_that_python_finds(read, content, chunk_bytes):
    rows = read(content, name="x.log", format="lines", chunk_bytes=chunk_bytes)
    assert rows.to_pydict() == {"line": [line or None for line in content.splitlines()]}


@pytest.mark.parametrize("chunk_bytes", [4, 1 << 20])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_comments_are_skipped_outside_quotes_only(read, chunk_bytes, ending):
    content = '# by,"me\na,b\n# x,"open\n"#1",#2\ny,"two\n# lines"\n#,,,\nz,9\n# end'.replace("\n", ending)
    rows = read(content, comment="#", chunk_bytes=chunk_bytes)
    assert rows.to_pydict() == {"a": ["#1", "y", "z"], "b": ["#2", f"two{ending}# lines", "9"]}
    with pytest.raises(InputError, match="line 5, column 'b'"):
        read("#\na,b\n#\n#\nx,y\n".replace("\n", ending), comment="#", columns={"b": "integer"})
    assert read('#a\n"x\n#y\n', comment="#", quoting=False, header=["a"]).to_pylist() == [{"a": '"x'}]


def test_records_are_found_below_any_number_of_comments(read):
    assert read(f"#{'x' * 999}\n" * 600 + "a,b\n1,2\n", comment="#").to_pylist() == [{"a": 1, "b": 2}]


def test_lines_of_numbers_stay_text(read):
    assert read("1\n20\n", name="x.log", format="lines").to_pydict() == {"line": ["1", "20"]}
