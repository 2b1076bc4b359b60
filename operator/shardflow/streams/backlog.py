"""One worker's waiting objects: a queue for each step of each burst, and the lots in which they take it."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from itertools import chain, islice

from shardflow.streams.messages import ActiveObject, Lane, Stage

_INTERMEDIATE_BYTES = 64 << 20
LOT_BYTES = 16 << 20
"""A lot ends once its objects, or their results, weigh this much."""
SHORT_LOT_SECONDS, _SHORT_LOT_OBJECTS = 0.025, 2000
_LONG_LOT_SECONDS, _LONG_LOT_OBJECTS, _LONG_LOT_SHARE = 2, 64, 1 / 3


class Backlog:
    def __init__(self) -> None:
        self._lanes: dict[Lane, dict[int, OrderedDict[int, ActiveObject]]] = {}
        self._intermediate_bytes = 0
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def first_lane(self) -> Lane:
        return min(self._lanes)

    def lanes(self, before: Lane) -> list[Lane]:
        return sorted(lane for lane in self._lanes if lane < before)

    def stages(self, lane: Lane) -> dict[Stage, int]:
        """How many of its objects wait for each step."""
        return {(next(iter(queue.values())).plan, step): len(queue) for step, queue in self._lanes[lane].items()}

    def add(self, item: ActiveObject) -> None:
        steps = self._lanes.setdefault(item.lane, {})
        if item.step not in steps:
            steps[item.step] = OrderedDict()
        steps[item.step][item.id] = item
        self._tally(item, 1)

    def remove(self, item: ActiveObject) -> None:
        steps = self._lanes[item.lane]
        del steps[item.step][item.id]
        if not steps[item.step]:
            del steps[item.step]
        if not steps:
            del self._lanes[item.lane]
        self._tally(item, -1)

    def next_lot(self, costs: Mapping[Stage, float], slots: int) -> list[ActiveObject]:
        """Removes objects that take their step in one call, and so share its cost.

        No thief can reach those in a lot. So a lot is long only while most of its queue stays behind, and shrinks to
        one object as the end nears.
        """
        queue = self._next_queue()
        line = iter(queue.values())
        lot = [first := next(line)]
        if not first.is_suspect and (cost := costs.get((first.plan, first.step))):
            short = min(SHORT_LOT_SECONDS / cost, _SHORT_LOT_OBJECTS, len(self) / slots)
            long = min(_LONG_LOT_SECONDS / cost, _LONG_LOT_OBJECTS, len(queue) / slots * _LONG_LOT_SHARE)
            weight = first.weight
            for item in islice(line, int(max(short, long, 1)) - 1):
                if item.is_suspect or (weight := weight + item.weight) > LOT_BYTES:
                    break
                lot.append(item)
        for item in lot:
            self.remove(item)
        return lot

    def _next_queue(self) -> OrderedDict[int, ActiveObject]:
        """One of the most urgent burst.

        Early steps go first, so that what is left to share out at the end is single steps rather than whole objects.
        Once their results take much memory, late steps do.
        """
        steps = self._lanes[self.first_lane]
        return steps[(min if self._intermediate_bytes < _INTERMEDIATE_BYTES else max)(steps)]

    def halves(self, before: Lane) -> Iterator[tuple[Lane, Iterator[ActiveObject]]]:
        """The back half of every queue, the most urgent burst first. An odd one out is included."""
        seen = 0
        for lane in self.lanes(before):
            backs = []
            for queue in self._lanes[lane].values():
                backs.append(islice(reversed(queue.values()), (seen + len(queue) + 1) // 2 - (seen + 1) // 2))
                seen += len(queue)
            yield lane, chain(*backs)

    def _tally(self, item: ActiveObject, change: int) -> None:
        self._count += change
        if item.step:
            self._intermediate_bytes += change * sum(map(len, item.results.values()))
