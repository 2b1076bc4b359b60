from concurrent.futures import ThreadPoolExecutor

import pytest

from shardflow.errors import InputError, StoreError
from shardflow.store.cache import FileCache
from shardflow.store.objects import Store


def test_objects_round_trip(any_store, tmp_path):
    any_store.prepare()
    any_store.put("a/b/one", b"0123456789")
    any_store.copy("a/b/one", "a/c/two")
    any_store.download("a/c/two", tmp_path / "two")
    assert (tmp_path / "two").read_bytes() == b"0123456789"
    assert bytes(any_store.get_range("a/b/one", 2, 5)) == b"234"
    assert sorted((entry.key, entry.size) for entry in any_store.entries("a")) == [("a/b/one", 10), ("a/c/two", 10)]
    assert any_store.folders("a") == ["b", "c"]
    any_store.delete(["never-written", "a/c/two"])
    any_store.delete_under("a/b")
    any_store.delete_under("empty")
    assert list(any_store.entries("a")) == []
    assert not any_store.exists("a/b/one")
    assert not any_store.exists("a/c/two")
    with pytest.raises(FileNotFoundError):
        any_store.get("a/b/one")


def test_exactly_one_racing_create_wins(any_store):
    with ThreadPoolExecutor(8) as threads:
        for race in range(20):
            won = list(threads.map(any_store.create, [f"race/{race}"] * 8, [b"%d" % n for n in range(8)]))
            assert won.count(True) == 1
            assert any_store.get(f"race/{race}") == b"%d" % won.index(True)


def test_a_store_of_a_later_format_is_refused(store):
    store.put("shardflow-store.json", b'{"format": 2}')
    with pytest.raises(InputError, match="newer Shardflow"):
        store.prepare()


def test_s3_without_keys_is_refused_before_any_request():
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID"):
        Store("s3://bucket", {})


def test_wrong_keys_are_a_store_error(minio):
    with pytest.raises(StoreError, match="s3://test/key"):
        Store("s3://test", minio | {"AWS_SECRET_ACCESS_KEY": "wrong"}).put("key", b"")


def test_a_worker_does_not_download_what_it_wrote(s3_store, tmp_path):
    cache = FileCache(s3_store, tmp_path)
    with cache.scratch() as scratch:
        scratch.publish("piece", memoryview(b"rows"))
    s3_store.delete(["piece"])
    with cache.scratch() as scratch:
        assert scratch.fetch("piece").read_bytes() == b"rows"
