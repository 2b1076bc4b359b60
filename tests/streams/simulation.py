"""The real dispatcher and schedulers in simulated time, on a network that delays, loses and repeats messages."""

import heapq
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from math import inf
from random import Random

from shardflow.streams.dispatcher import Dispatcher
from shardflow.streams.messages import DISPATCHER, ActiveObject, Assign, Finished, Give, Send
from shardflow.streams.scheduler import Scheduler, Turn, TurnEnded

_DISPATCH_SECONDS = 0.1
_MOST_LOSSES = 100


@dataclass(frozen=True)
class Machine:
    group: str = ""
    slowdown: float = 1
    slots: int = 1


@dataclass(frozen=True)
class Network:
    delay: tuple[float, float] = (0.0005, 0.0005)
    loss: float = 0
    repetition: float = 0


@dataclass
class Outcome:
    seconds: float = 0
    results: Counter[int] = field(default_factory=Counter)
    """How often the dispatcher passed on each object's result."""
    finished_at: dict[int, float] = field(default_factory=dict)
    steps_run: Counter[tuple[int, int]] = field(default_factory=Counter)
    gifts: list[tuple[str, str, list[int]]] = field(default_factory=list)
    """Of each migration: the donor, the thief and the step that each object had reached."""
    messages: Counter[str] = field(default_factory=Counter)


class Simulation:
    def __init__(self, machines: Mapping[str, Machine], network: Network, seed: int, migration: bool = True) -> None:
        self.dispatcher = Dispatcher(migration)
        self.outcome = Outcome()
        self.on_send: Callable[[str, Send], None] = lambda sender, send: None
        self._network, self._random = network, Random(seed)
        self._machines: dict[str, Machine] = {}
        self._schedulers: dict[str, Scheduler] = {}
        self._alarms: dict[str, float] = {}
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._now = 0.0
        self._costs: Sequence[Sequence[float]] = ()
        for name, machine in machines.items():
            self.add(name, machine)

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self._now + seconds, next(self._order), action))

    def add(self, name: str, machine: Machine) -> None:
        self._machines[name], self._alarms[name] = machine, inf
        self._schedulers[name] = Scheduler(name, machine.slots, self._random.getrandbits(32))
        self.dispatcher.join(name, machine.group, machine.slots)
        self.after(0, partial(self._deliver, name, None))

    def kill(self, name: str, noticed_after: float) -> None:
        def notice() -> None:
            self.dispatcher.leave(name)

        if self._schedulers.pop(name, None):
            self.after(noticed_after, notice)

    def run(self, costs: Sequence[Sequence[float]], size: int = 0, patience: float = 1e5, bursts: int = 1) -> Outcome:
        """Given the seconds that each step of each object takes. The bursts are equal, and come at once."""
        self._costs, data = costs, bytes(size)
        objects = (
            ActiveObject(n, (0, n * bursts // len(costs)), "plan", len(steps), data=data)
            for n, steps in enumerate(costs)
        )
        self.dispatcher.submit(objects, _MOST_LOSSES)
        self._keep_dispatching()
        while len(self.dispatcher) and self._now < patience:
            self._now, _, action = heapq.heappop(self._events)
            action()
        self.outcome.seconds = self._now
        return self.outcome

    def _keep_dispatching(self) -> None:
        for send in self.dispatcher.dispatch(self._now):
            self._post(DISPATCHER, send)
        self.after(_DISPATCH_SECONDS, self._keep_dispatching)

    def _post(self, sender: str, send: Send) -> None:
        message, network = send.message, self._network
        self.outcome.messages[type(message).__name__] += 1
        if isinstance(message, Give) and message.objects:
            self.outcome.gifts.append((sender, send.to, [item.step for item in message.objects]))
        self.on_send(sender, send)
        for _ in range((self._random.random() >= network.loss) + (self._random.random() < network.repetition)):
            if isinstance(message, Assign | Give):
                message = replace(message, objects=[replace(item) for item in message.objects])
            self.after(self._random.uniform(*network.delay), partial(self._deliver, send.to, message, sender))

    def _deliver(self, to: str, event: object, sender: str = DISPATCHER) -> None:
        if to == DISPATCHER:
            for effect in self.dispatcher.receive(sender, event):
                if isinstance(effect, Send):
                    self._post(DISPATCHER, effect)
                elif isinstance(effect, Finished):
                    self.outcome.results.update(effect.ids)
                    self.outcome.finished_at |= dict.fromkeys(effect.ids, self._now)
        elif scheduler := self._schedulers.get(to):
            for instruction in scheduler.handle(event, self._now, sender):
                self._take_turn(to, instruction) if isinstance(instruction, Turn) else self._post(to, instruction)
            if scheduler.wake_at < self._alarms[to]:
                self._alarms[to] = scheduler.wake_at
                self.after(max(scheduler.wake_at - self._now, 1e-6), partial(self._wake, to, scheduler.wake_at))

    def _wake(self, name: str, alarm: float) -> None:
        if self._alarms[name] == alarm:
            self._alarms[name] = inf
            self._deliver(name, None)

    def _take_turn(self, name: str, turn: Turn) -> None:
        seconds = sum(self._costs[item.id][item.step] for item in turn.objects) * self._machines[name].slowdown
        self.outcome.steps_run.update((item.id, item.step) for item in turn.objects)
        advanced = [replace(item, step=item.step + 1) for item in turn.objects]
        self.after(seconds, partial(self._deliver, name, TurnEnded(turn.serial, seconds, advanced)))
