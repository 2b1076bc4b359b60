"""What has been measured, in a JSON file that later invocations add to."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

FORMAT = 1
INTERFACES = ("cli", "python", "kubectl")
PEERS = ("daft", "spark", "dask", "ray")


@dataclass(frozen=True)
class Cell:
    workload: str
    rows: int
    store: str = "folder"
    mode: str = "ingested"
    engine: str = "cli"
    """One of our interfaces, a peer, or `limit`."""

    def on(self, engine: str) -> "Cell":
        return replace(self, engine=engine)

    def __str__(self) -> str:
        return f"{self.workload:15}{self.rows:>11,} {self.store:8}{self.mode:9}{self.engine:8}"


@dataclass(frozen=True)
class Timing:
    seconds: float = 0
    makespan: float | None = None
    """The part of `seconds` that is not the start of a process."""
    memory: int | None = None
    answer: list[float] | None = None
    is_stopped: bool = False
    """It had not finished after `seconds`."""
    excuse: str | None = None
    """Why there is no time."""

    def __str__(self) -> str:
        makespan = f"  makespan {self.makespan:.2f} s" if self.makespan else ""
        memory = f"  {self.memory >> 20} MiB" if self.memory else ""
        return self.excuse or f"{'over ' * self.is_stopped}{self.seconds:.2f} s{makespan}{memory}"


@dataclass
class Results:
    path: Path
    cells: dict[Cell, Timing] = field(default_factory=dict)
    parts: dict[str, Any] = field(default_factory=dict)
    """Whatever is not a cell, by the name of the part that measured it."""

    @classmethod
    def load(cls, path: Path) -> "Results":
        if not path.exists():
            return cls(path)
        stored = json.loads(path.read_text())
        if stored["format"] != FORMAT:
            raise SystemExit(f"{path} has format {stored['format']}, not {FORMAT}: remove it")
        return cls(path, {Cell(**cell): Timing(**timing) for cell, timing in stored["cells"]}, stored["parts"])

    def record(self, cell: Cell, timing: Timing) -> None:
        print(cell, timing, flush=True)
        self.cells[cell] = timing
        self._save()

    def disagreements(self) -> list[str]:
        """The cells whose answer is not that of the first one of their workload and size."""
        firsts: dict[tuple[str, int], Cell] = {}
        found = []
        for cell, timing in self.cells.items():
            if timing.answer:
                first = firsts.setdefault((cell.workload, cell.rows), cell)
                if not _agree(timing.answer, expected := self.cells[first].answer):
                    found.append(f"the answers differ:\n  {first} {expected}\n  {cell} {timing.answer}")
        return found

    def note(self, part: str, figures: Any) -> None:
        self.parts[part] = figures
        self._save()

    def _save(self) -> None:
        cells = [[asdict(cell), asdict(timing)] for cell, timing in self.cells.items()]
        self.path.write_text(json.dumps({"format": FORMAT, "cells": cells, "parts": self.parts}))


def _agree(one: list[float], other: list[float]) -> bool:
    """Floats may have been added in another order."""
    return all(math.isclose(a, b, rel_tol=1e-10) for a, b in zip(one, other, strict=True))
