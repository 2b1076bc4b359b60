"""The memory and disk that this process's queries may use. Apart from DuckDB, so that setting them imports nothing."""

import os
from pathlib import Path

current: dict[str, str] = {}


def configure(memory_limit: int | None, temp_directory: Path) -> None:
    """Sets the bytes that a database's queries may hold together, and where they spill beyond that."""
    global current
    temp_directory.mkdir(parents=True, exist_ok=True)
    # Processes that share a folder would overwrite each other's files.
    spill = {"temp_directory": str(temp_directory / f"duckdb-{os.getpid()}")}
    current = spill | ({"memory_limit": f"{memory_limit}B"} if memory_limit else {})
