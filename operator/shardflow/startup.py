"""Making our own processes start quickly."""

import gc
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

describes_fields = True
"""Whether models take their fields' descriptions from their source, which is slow and which only schemas show."""


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this process does without pandas", name=name)


class _ShowsArrowPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "pandas" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_show(module: ModuleType) -> None:
                execute(module)
                sys.modules["pyarrow"].array([0]).to_pandas()

            spec.loader.exec_module = execute_and_show  # type: ignore[method-assign]
        return spec


def hurry() -> None:
    """Call it before other imports."""
    global describes_fields
    describes_fields = False
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # or NumPy's idle threads spin on each core for 0.1 s
    gc.set_threshold(300_000)  # imports make objects that never die, and the default would scan them again and again


def without_pandas() -> None:
    """Hurries further. Only for a process that never runs users' code.

    Arrow and DuckDB import pandas, if they can, just to see whether a value is one of its types. That takes about as
    long as all our other imports together.
    """
    hurry()
    sys.meta_path.insert(0, _NoPandas)


def postpone_pandas() -> None:
    """For a process that runs users' code: Arrow, already imported, looks for pandas only once that code has."""
    sys.meta_path.insert(0, _NoPandas)
    sys.modules["pyarrow"].array([0])  # it remembers that it found none, until it is asked for a pandas object
    sys.meta_path[0] = _ShowsArrowPandas
