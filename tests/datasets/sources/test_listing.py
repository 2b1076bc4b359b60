import io
import json
import os
import pickle
import uuid

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from minio import Minio

from shardflow.datasets.sources.buckets import source_options
from shardflow.datasets.sources.listing import list_source, local_copy
from shardflow.errors import InputError, StoreError


@pytest.fixture
def client(minio):
    keys = minio["AWS_ACCESS_KEY_ID"], minio["AWS_SECRET_ACCESS_KEY"]
    return Minio(minio["AWS_ENDPOINT_URL"].removeprefix("http://"), *keys, secure=False, region="us-east-1")


class Place:
    """A folder or a prefix in a bucket."""

    def __init__(self, root, credentials, write):
        self.root, self.credentials, self.write = root, credentials, write

    def fill(self, *names):
        for name in names:
            self.write(name, name.encode())

    def list(self, template, format=None):
        return list_source(f"{self.root}/{template}", self.credentials, format)

    def names(self, template, format=None):
        return [file.name for file in self.list(template, format)]


@pytest.fixture
def folder(tmp_path):
    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)

    return Place(tmp_path, {}, write)


@pytest.fixture
def bucket(minio, client):
    prefix = uuid.uuid4().hex

    def write(name, content):
        client.put_object("test", f"{prefix}/{name}", io.BytesIO(content), len(content))

    return Place(f"s3://test/{prefix}", minio, write)


@pytest.fixture(params=["folder", "bucket"])
def place(request):
    return request.getfixturevalue(request.param)


def test_files_come_in_natural_order_with_captures(place):
    place.fill("d/bo/part-10.csv", "d/bo/part-2.csv", "d/al/part-1.csv", "d/al/notes.txt", "d/al/.part-3.csv")
    files = pickle.loads(pickle.dumps(place.list("d/{who}/part-{n}.csv")))
    assert [(file.name, file.captures, file.size) for file in files] == [
        ("al/part-1.csv", {"who": "al", "n": "1"}, 15),
        ("bo/part-2.csv", {"who": "bo", "n": "2"}, 15),
        ("bo/part-10.csv", {"who": "bo", "n": "10"}, 16),
    ]


def test_a_folder_means_the_data_below_it(place):
    place.fill("d/a.csv", "d/e/b.csv", "d/_SUCCESS", "d/_temporary/c.csv", "d/.hidden/c.csv", "dd/c.csv")
    assert place.names("d") == place.names("d/") == ["d/a.csv", "d/e/b.csv"]
    assert place.names("d/a.csv") == ["a.csv"]


@pytest.mark.parametrize("name", ["a b+c.csv", "100%20é#.csv", "x=[1]/~y&z.csv"])
def test_awkward_names_are_listed_and_fetched(place, tmp_path, name):
    place.fill(f"d/{name}")
    for template in ("d/**", f"d/{name}"):
        [file] = place.list(template)
        assert name.endswith(file.name)
        with local_copy(file, place.credentials, tmp_path / "copies") as path:
            assert path.read_text() == f"d/{name}"
    assert not list(tmp_path.glob("copies/*"))


def test_the_fingerprint_follows_the_content(place):
    place.write("a.csv", b"1")
    before = place.list("*")
    assert place.list("*") == before
    place.write("a.csv", b"22")
    assert place.list("*")[0].fingerprint != before[0].fingerprint


@pytest.mark.parametrize("template", ["data/{who}/*.json", "data/*.jsonl", "date/{who}/*.jsonl", "data/al/trap.jsonl"])
def test_no_match_shows_a_near_miss(place, template):
    place.fill("data/al/trip.jsonl", "data/README")
    with pytest.raises(InputError, match=r"no file matches .*: the nearest is .*/data/al/trip\.jsonl"):
        place.list(template)


def test_a_delta_table_is_listed_by_its_log(place, tmp_path):
    uri = f"{place.root}/table"
    options = source_options(uri, place.credentials) if place.credentials else None
    for mode in ("error", "overwrite"):
        write_deltalake(
            uri, pa.table({"n": [1], "p": ["a b%"]}), mode=mode, partition_by=["p"], storage_options=options
        )
    [file] = place.list("table", "delta")
    with local_copy(file, place.credentials, tmp_path) as path:
        assert (path.stat().st_size, file.partition) == (file.size, {"p": "a b%"})
    with pytest.raises(InputError, match="`format: delta`"):
        place.list("table")


def test_links_pipes_and_odd_names(folder, tmp_path):
    folder.fill("d/a.csv", "elsewhere/b.csv")
    (tmp_path / "d/loop").symlink_to(tmp_path / "d")
    (tmp_path / "d/link").symlink_to(tmp_path / "elsewhere")
    assert folder.names("d/**") == ["a.csv", "link/b.csv"]
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "broken").symlink_to("nowhere")
    (tmp_path / "odd\udcff").touch()
    for template, message in (("pipe", "is a pipe"), ("broken", "cannot read"), ("odd*", "not UTF-8")):
        with pytest.raises(InputError, match=message):
            folder.list(template)


def test_a_public_bucket_needs_no_keys_and_a_private_one_never_gets_the_stores(minio, client, monkeypatch, tmp_path):
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    name, unsigned = uuid.uuid4().hex, {key: minio[key] for key in ("AWS_ENDPOINT_URL", "AWS_REGION")}
    client.make_bucket(name)
    client.put_object(name, "a.csv", io.BytesIO(b"x"), 1)
    with pytest.raises(InputError, match="secretRef"):
        list_source(f"s3://{name}", unsigned)
    allowed = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"],
    }
    client.set_bucket_policy(name, json.dumps({"Version": "2012-10-17", "Statement": [allowed]}))
    [file] = list_source(f"s3://{name}", unsigned)
    with local_copy(file, unsigned, tmp_path) as path:
        assert path.read_bytes() == b"x"
    assert source_options("s3://b", {})["aws_endpoint_url"] == "https://s3.us-east-1.amazonaws.com"


def test_the_stores_session_token_is_not_sent_to_a_source(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-the-store")
    bucket.fill("a.csv")
    bucket.credentials = bucket.credentials | {"AWS_REGION": "eu-west-1"}  # a client of its own
    assert bucket.names("*") == ["a.csv"]


def test_wrong_keys_and_buckets_are_explained(minio):
    with pytest.raises(InputError, match="secretRef") as caught:
        list_source("s3://test/*", minio | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"})
    assert "wrong-secret" not in str(caught.value)
    with pytest.raises((InputError, StoreError), match="no-such-bucket"):
        list_source("s3://no-such-bucket/*", minio)


def test_other_schemes_are_refused():
    with pytest.raises(InputError, match="cannot read from gs://"):
        list_source("gs://bucket/x", {})
