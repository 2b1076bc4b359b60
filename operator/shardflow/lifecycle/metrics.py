"""The server's Prometheus metrics. No label holds anything that a tenant chose, so their number is bounded."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shardflow.lifecycle.tenants import Tenants

_PREFIX = "shardflow_lifecycle_"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_GAUGES = {
    "handler_backlog": "Events that handlers have yet to finish.",
    "subscription_lag": "Events by which the slowest subscription is behind.",
    "dead_letters": "Events that a handler gave up on.",
    "queued_runs": "Runs that are due and have not been started.",
    "problems": "Collectors, timers and feeds that are failing.",
    "log_bytes": "The size of the log on its volume.",
}


class Metrics(Collector):
    def __init__(self, tenants: Tenants) -> None:
        self._tenants = tenants
        self.registry = CollectorRegistry()
        self.requests = Counter(
            f"{_PREFIX}requests", "Requests, by outcome: OK, or why not.", ["route", "outcome"], registry=self.registry
        )
        self.seconds = Histogram(
            f"{_PREFIX}request_seconds", "Time to answer.", ["route"], registry=self.registry, buckets=_BUCKETS
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        events = CounterMetricFamily(f"{_PREFIX}events", "Transitions in the log.", labels=["tenant"])
        gauges = {name: GaugeMetricFamily(_PREFIX + name, text, labels=["tenant"]) for name, text in _GAUGES.items()}
        for namespace, status, log_bytes in self._tenants.statuses():
            events.add_metric([namespace], status.head)
            values = {
                "handler_backlog": sum(backlog.waiting for backlog in status.backlogs.values()),
                "subscription_lag": status.head - min(status.subscriptions.values(), default=status.head),
                "dead_letters": status.dead_letters,
                "queued_runs": status.queued_runs,
                "problems": len(status.problems),
                "log_bytes": log_bytes,
            }
            for name, value in values.items():
                gauges[name].add_metric([namespace], value)
        yield from (events, *gauges.values())
