"""On a bucket, a worker fetches its next partition while it computes."""

import threading

from tests.project import Project, workflow

from shardflow.store.objects import Store


def test_each_later_partition_is_fetched_ahead_and_once(tmp_path, s3_store, monkeypatch):
    project = Project(tmp_path, s3_store.url)
    files = project.write("d", [{"k": n} for n in range(100)], ["k"], 200).files
    fetched, download = [], Store.download

    def noting(store, key, target):
        if key.startswith("datasets/d/"):
            fetched.append((key, threading.current_thread().name.startswith("job")))
        download(store, key, target)

    monkeypatch.setattr(Store, "download", noting)
    project.run(workflow({"name": "t", "inputs": {"d": {"dataset": "d"}}, "map": {}, "sql": "FROM d"}), workers=1)
    assert len(fetched) == len(dict(fetched)) == files > 2
    assert sum(by_its_job for _, by_its_job in fetched) == 1
    assert project.tuples() == [(n,) for n in range(100)]
