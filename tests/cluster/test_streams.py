"""A stream in pods: groups, migration, killed workers and driver, scaling, injection, status and metrics."""

import json

from tests.cluster.harness import PAUSE, paused_pod, python, until, workflow
from tests.cluster.monitoring import PANELS, scraping, values_in

import shardflow

FRAMES = 40
WORK = (
    PAUSE
    + """
def run(n, shot, frame):
    time.sleep(0.5 if os.environ["SHARDFLOW_GROUP"] == "far" else 0.15)
    if n["site"] != os.environ["SHARDFLOW_WORKER"] and shot > 1:  # it has just been taken, half processed
        pause(f"stolen-{shot}")
    if frame == 20 and shot > 1:  # leaves a queue to take from, however late a thief joins
        pause(f"held-{shot}")
    return {"square": n["n"] ** 2}
"""
).replace("run(n,", "run(n: dict,")
READ = "import os\ndef run(x): return {'n': int(x.read_text()), 'site': os.environ['SHARDFLOW_WORKER']}"
STREAM = workflow(
    "shots",
    python("read", READ, inputs={"x": {"stream": "object"}}),
    python("square", WORK, inputs={"n": {"task": "read"}}),
    {
        "name": "total",
        "inputs": {"frames": {"task": "square"}},
        "reduce": {"by": "shot"},
        "sql": "SELECT shot, sum(square)::BIGINT AS total FROM frames GROUP BY shot",
    },
    workers={"max": 2},
    stream={
        "source": {"producer": {"keys": ["shot", "frame"]}},
        "burst": {"by": ["shot"], "closeAfter": "1h", "deadline": "1s"},
        "groups": [{"name": name, "podTemplate": {"metadata": {"labels": {"site": name}}}} for name in ("near", "far")],
    },
    outputs={"squares": {"task": "square", "dataset": "squares"}, "totals": {"task": "total", "dataset": "totals"}},
)


def send_shot(producer, shot):
    for frame in range(FRAMES):
        producer.send(str(frame).encode(), shot=shot, frame=frame)
    producer.close_burst(shot=shot)


def release(store, shot):
    for gate in ("stolen", "held"):
        store.put(f"go-{gate}-{shot}", b"")


def stream_of(status):
    return status.get("counts", {}).get("stream", {})


def test_each_result_appears_once_whoever_is_killed_while_objects_migrate(cluster, tmp_path):
    team = cluster.tenant("stream")
    team.apply(STREAM)
    team.reaches("shots", stream_of)
    assert not team.pods("worker")

    def has_committed(shot):
        status = team.reaches("shots", lambda status: stream_of(status).get("burstsCommitted", 0) >= shot)
        return status["counts"]

    with (
        team.store() as store,
        scraping(cluster, tmp_path) as prometheus,
        shardflow.Producer("shots", namespace=team.name) as producer,
    ):
        send_shot(producer, 1)
        team.reaches("shots", lambda status: status["counts"]["workersReady"] == 2)
        assert sorted(pod["metadata"]["labels"]["site"] for pod in team.pods("worker")) == ["far", "near"]
        assert has_committed(1)["migrations"]

        send_shot(producer, 2)
        thief = paused_pod(store, "stolen-2")
        queries = [panel["targets"][0]["expr"] for panel in PANELS if panel["title"].startswith("Streams")]
        assert len(queries) == 6
        for query in queries:
            until(lambda query=query: any(values_in(prometheus, team.name, query)), timeout=20, about=query.strip)
        team.force_delete(thief)
        release(store, 2)
        has_committed(2)

        send_shot(producer, 3)
        thief = paused_pod(store, "stolen-3")
        [donor] = set(team.pod_names("worker")) - {thief}
        team.force_delete(donor)
        release(store, 3)
        has_committed(3)

        send_shot(producer, 4)
        paused_pod(store, "stolen-4")
        team.force_delete(*team.pod_names("driver"))
        release(store, 4)
        until(lambda: len(team.rows("totals")) == 4, pause=2)

        size = python("size", "def run(x): return x.stat().st_size", inputs={"x": {"stream": "object"}})
        look = workflow("look", size, outputs={"sizes": {"task": "size", "dataset": "sizes"}})
        (tmp_path / "look.yaml").write_text(json.dumps(look))
        team.shardflow("inject", "shots", tmp_path / "look.yaml", "--only", "frame=10")
        until(lambda: team.report("shots")["datasets"].get("sizes", {}).get("rows") == 4, pause=1)
        until(lambda: not team.pods("worker"), timeout=60, pause=1)
        producer.end()
    team.ends("shots")
    shots = (1, 2, 3, 4)
    assert team.rows("squares") == [{"shot": s, "frame": n, "square": n * n} for s in shots for n in range(FRAMES)]
    assert team.rows("totals") == [{"shot": s, "total": sum(n * n for n in range(FRAMES))} for s in shots]
    assert team.is_cleaned_up()
