from prometheus_client import REGISTRY

from shardflow.api.runs import RunReport
from shardflow.api.stream import StreamReport
from shardflow.controller.streams import StreamMetrics, stream_counts


def report(**numbers):
    return RunReport(name="flow", run="one", phase="Running", stream=StreamReport(**numbers))


def test_a_driver_cannot_put_unbounded_numbers_in_status():
    counts = stream_counts(report(objects=10**400, backlog=-1, extra_traffic=float("nan")))
    assert (counts.objects, counts.backlog, counts.extra_traffic) == (2**53, 0, 0)


def test_counters_survive_a_new_driver_and_series_are_bounded_and_removed():
    def series(name):
        samples = (sample for metric in REGISTRY.collect() for sample in metric.samples)
        return [s.value for s in samples if s.name == f"shardflow_stream_{name}" and s.labels["namespace"] == "unit"]

    metrics = StreamMetrics("unit", "flow")
    for committed in (2, 5, 0, 1):
        metrics.observe(report(bursts_committed=committed, queues=dict.fromkeys(map(str, range(500)), 3)), True)
    assert series("bursts_committed_total") == [6]
    assert series("queue_depth") == [3] * 100
    metrics.remove()
    assert series("bursts_committed_total") == series("queue_depth") == []
