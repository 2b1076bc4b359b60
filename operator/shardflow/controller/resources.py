"""The requests and limits of a run's containers."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from kubernetes.utils.quantity import parse_quantity

from shardflow.api.quantities import size_in_bytes
from shardflow.api.task import Resources
from shardflow.api.workflow import Workers
from shardflow.errors import InputError

_FALLBACK_MEMORY = "2Gi"
_DEFAULT_GROWTH = 4


@dataclass(frozen=True)
class Allotment:
    """Always has a memory limit, which the engine sizes its buffers to."""

    requests: Mapping[str, str]
    limits: Mapping[str, str]

    @classmethod
    def of(cls, *layers: Resources | None) -> Self:
        """A later layer that names a resource replaces both its request and its limit, so the two never conflict."""
        requests: dict[str, str] = {}
        limits: dict[str, str] = {}
        memory = _FALLBACK_MEMORY
        for layer in filter(None, layers):
            for name in (*layer.requests, *layer.limits):
                requests.pop(name, None)
                limits.pop(name, None)
            requests |= {name: _checked(name, amount) for name, amount in layer.requests.items()}
            limits |= {name: _checked(name, amount) for name, amount in layer.limits.items()}
            memory = limits.get("memory") or max(memory, requests.get("memory", "0"), key=_amount)
        extended = {name: amount for name, amount in requests.items() if "/" in name}  # these need an equal limit
        return cls(requests, extended | limits | {"memory": memory})

    @property
    def memory(self) -> int:
        return int(_amount(self.limits["memory"]))

    @property
    def slots(self) -> int:
        return max(1, int(_amount(self.limits.get("cpu") or self.requests.get("cpu", "1"))))

    def most_memory(self, workers: Workers) -> int:
        cap = size_in_bytes(workers.max_memory) if workers.max_memory else self.memory * _DEFAULT_GROWTH
        return max(cap, self.memory)

    def grown_to(self, memory: int | None, workers: Workers) -> "Allotment":
        """The request grows too: the pod is known to need the memory."""
        if not memory or (memory := min(memory, self.most_memory(workers))) <= self.memory:
            return self
        return Allotment({**self.requests, "memory": str(memory)}, {**self.limits, "memory": str(memory)})

    def without_devices(self) -> "Allotment":
        return Allotment(*({n: v for n, v in side.items() if "/" not in n} for side in (self.requests, self.limits)))

    def document(self) -> dict[str, dict[str, str]]:
        return {"requests": dict(self.requests), "limits": dict(self.limits)}


def _amount(quantity: str) -> Decimal:
    return Decimal(parse_quantity(quantity))


def _checked(name: str, amount: float | str) -> str:
    try:
        if 0 <= _amount(str(amount)) < 2**63:
            return str(amount)
    except (ValueError, ArithmeticError):
        pass
    raise InputError(f"resources: {name}: '{amount}' is not a quantity: write one like 2, 500m or 4Gi")
